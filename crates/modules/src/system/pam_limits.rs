use crate::disk::{Attributes, Encoding, TextFile, WriteOptions, parent};
use crate::prelude::*;

const ITEMS: &str = "core data fsize memlock nofile rss stack cpu nproc as maxlogins maxsyslogins priority locks \
    sigpending msgqueue nice rtprio chroot";

/// Keeps one limit in a file that pam_limits reads.
#[derive(Args)]
pub(crate) struct PamLimits {
    /// Whom it is for: a user, `@group`, a range of ids or `*`.
    domain: String,
    /// `hard`, `soft` or `-`.
    limit_type: String,
    /// What is limited, such as `nofile`.
    limit_item: String,
    /// A number, or `unlimited`.
    value: String,
    /// The file.
    #[arg(default = "/etc/security/limits.conf")]
    dest: HostPath,
    /// Text for the end of a line that is written.
    #[arg(default = "")]
    comment: String,
    /// Keep a higher value that is there already.
    use_max: bool,
    /// Keep a lower value that is there already.
    use_min: bool,
    /// Keep a timestamped copy of the old content.
    backup: bool,
}

impl Module for PamLimits {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        self.check()?;
        let file = TextFile::open(host, plan, &self.dest, Encoding::Utf8)?.unfollowed();
        let (mut new, mut ours) = (String::new(), None);
        for line in file.text.split_inclusive('\n') {
            let (setting, note) = line.split_once('#').unwrap_or((line, ""));
            match setting.split_whitespace().collect::<Vec<_>>()[..] {
                [domain, kind, item, old]
                    if [domain, kind, item] == [&self.domain, &self.limit_type, &self.limit_item] =>
                {
                    let kept = self.is_content_with(old)?;
                    new += ours.insert(if kept { line.to_owned() } else { self.line(note.trim_end()) });
                }
                _ => new += line,
            }
        }
        if ours.is_none() {
            new.extend((!new.is_empty() && !new.ends_with('\n')).then_some('\n'));
            new += ours.insert(self.line(""));
        }
        host.set_all(json!({"msg": ours, "diff": file.plain_diff(&new)}));
        if new != file.text {
            file.write(plan, &new, &Attributes::default(), &WriteOptions::backup(self.backup))?;
        }
        Ok(())
    }
}

impl PamLimits {
    fn check(&self) -> Result<()> {
        for (option, given, known) in
            [("limit_type", &self.limit_type, "soft hard -"), ("limit_item", &self.limit_item, ITEMS)]
        {
            if !known.split(' ').any(|known| known == given) {
                bail!("value of {option} must be one of: {}, got: {given}", known.replace(' ', ", "));
            }
        }
        if self.use_max && self.use_min {
            bail!("Cannot use use_min and use_max at the same time.");
        }
        if !self.dest.exists() && !parent(&self.dest).is_dir() {
            bail!(
                "directory {} is not writable (check presence, access rights, use sudo)",
                parent(&self.dest).to_text()
            );
        }
        self.amount(&self.value).map(drop)
    }

    /// A value as a number, the highest if it means no limit.
    fn amount(&self, value: &str) -> Result<i128> {
        let is_priority = matches!(self.limit_item.as_str(), "nice" | "priority");
        match value.parse() {
            Ok(amount @ -20..=19) if is_priority => Ok(amount),
            _ if is_priority => {
                bail!("Value of {value:?} for item {:?} is invalid: it must be from -20 to 19", self.limit_item)
            }
            _ if matches!(value, "unlimited" | "infinity" | "-1") => Ok(i128::MAX),
            Ok(amount @ 0..) => Ok(amount),
            _ => bail!("Value of {value:?} for item {:?} is invalid: give a number or unlimited", self.limit_item),
        }
    }

    fn is_content_with(&self, old: &str) -> Result<bool> {
        let order = self.amount(old)?.cmp(&self.amount(&self.value)?);
        Ok(old == self.value || self.use_max && order.is_ge() || self.use_min && order.is_le())
    }

    fn line(&self, old_note: &str) -> String {
        let note = if self.comment.is_empty() { old_note } else { &self.comment };
        let note = if note.is_empty() { String::new() } else { format!("\t#{note}") };
        format!("{}\t{}\t{}\t{}{note}\n", self.domain, self.limit_type, self.limit_item, self.value)
    }
}
