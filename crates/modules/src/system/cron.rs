use std::os::unix::fs::OpenOptionsExt;

use crate::disk::{Attributes, Encoding, TextFile, WriteOptions};
use crate::host::Command;
use crate::prelude::*;
use crate::text::{decode, encode};

const LABEL: &str = "#Ansible: ";

/// Keeps a named job or a variable in a crontab.
#[derive(Args)]
#[arg(exclusive = "insertafter insertbefore")]
pub(crate) struct Cron {
    /// The label by which the job is found again, or the variable's name.
    name: String,
    /// The command, or the variable's value.
    #[arg(alias = "value")]
    job: Option<String>,
    /// Whether it should be there.
    #[arg(default = "present")]
    state: Presence,
    /// Whose job it is.
    #[arg(empty_is_unset)]
    user: Option<String>,
    /// A file, relative to `/etc/cron.d`, to use in place of the user's crontab.
    #[arg(empty_is_unset)]
    cron_file: Option<HostPath>,
    /// The minute.
    #[arg(default = "*")]
    minute: String,
    /// The hour.
    #[arg(default = "*")]
    hour: String,
    /// The day of the month.
    #[arg(default = "*", alias = "dom")]
    day: String,
    /// The month.
    #[arg(default = "*")]
    month: String,
    /// The day of the week.
    #[arg(default = "*", alias = "dow")]
    weekday: String,
    /// A schedule by name, in place of those five.
    #[arg(choices = "annually daily hourly monthly reboot weekly yearly")]
    special_time: Option<String>,
    /// Write the job commented out.
    disabled: bool,
    /// The task is about a variable, not a job.
    env: bool,
    /// A new variable goes after this one.
    #[arg(empty_is_unset)]
    insertafter: Option<String>,
    /// A new variable goes before this one.
    #[arg(empty_is_unset)]
    insertbefore: Option<String>,
    /// Keep a copy of the old table, in the temporary directory.
    backup: bool,
}

impl Module for Cron {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        self.check()?;
        let path =
            self.cron_file.as_ref().map(|file| HostPath::from(Path::new("/etc/cron.d").join(file.as_str().to_os())));
        let file =
            path.map(|path| TextFile::open(host, plan, &path, Encoding::Utf8)?.in_existing_directory()).transpose()?;
        let old = match &file {
            Some(file) => file.text.clone(),
            None => self.read_crontab(host, plan)?,
        };
        let mut lines: Vec<String> = old.lines().map(str::to_owned).collect();
        let is_ours = |line: &&String| match self.env {
            true => line.strip_prefix(&self.name).is_some_and(|rest| rest.starts_with('=')),
            false => line.strip_prefix(LABEL) == Some(&self.name),
        };
        let has_odd_label =
            |pair: &[String]| pair[0] == format!("{LABEL}None") || pair.iter().all(|line| line.starts_with(LABEL));
        if lines.iter().filter(is_ours).count() > 1
            || lines.windows(2).any(has_odd_label)
            || lines.last().is_some_and(|line| line.starts_with(LABEL))
        {
            fall_back!("a crontab with a repeated entry, or a label that names no job");
        }
        if self.env {
            self.edit_variable(&mut lines)?
        } else {
            self.edit_job(&mut lines)
        };
        let jobs: Json = lines.iter().filter_map(|line| line.strip_prefix(LABEL)).collect();
        let variables = lines.iter().filter_map(|line| line.split_once('=')).map(|(name, _)| name);
        let variables: Json =
            variables.filter(|name| !name.is_empty() && !name.contains(char::is_whitespace)).collect();
        host.set_all(json!({"jobs": jobs, "envs": variables}));
        if let Some(file) = &self.cron_file {
            host.set("cron_file", file);
        }
        // Cron ignores a last line that is not ended.
        if lines.iter().eq(old.lines()) && (old.is_empty() || old.ends_with('\n')) {
            return Ok(());
        }
        let new = lines.join("\n").trim_end_matches('\n').to_owned() + if lines.is_empty() { "" } else { "\n" };
        if host.wants_diff() {
            let whose = self.user.as_ref().map_or("crontab".into(), |user| format!("crontab for user \"{user}\""));
            let header = file.as_ref().map_or(whose, |file| file.path.to_string());
            host.set("diff", json!({"before": old, "after": new, "before_header": header, "after_header": header}));
        }
        let has_label = old.contains(LABEL);
        if self.backup {
            plan.step(move |writer| back_up(writer, &old));
        }
        match file {
            Some(file) if new.trim().is_empty() && !self.env && has_label => {
                host.set("state", "absent");
                plan.change(move |writer| writer.remove_file(&file.path))
            }
            Some(file) => {
                // Cron refuses a file that others may write.
                let attributes = Attributes::default().with_mode((!file.exists).then(|| 0o644.into()));
                file.write(plan, &new, &attributes, &WriteOptions::default())?;
            }
            None => plan.change(move |writer| {
                self.record_crontab(writer)?;
                self.crontab(writer)?.arg("-").input(&new).succeed().map(drop)
            }),
        }
        Ok(())
    }
}

fn back_up(writer: &Writer, table: &str) -> Result<()> {
    let directory = writer.temporary_directory();
    let create = |path: &Path| fs::File::options().write(true).create_new(true).mode(0o600).open(path);
    let (mut file, path) = writer.create_unique((tempfile::Builder::new().prefix("crontab"), &directory), create)?;
    std::io::Write::write_all(&mut file, &encode(table)).at("write in", &directory)?;
    writer.set("backup_file", path.to_text());
    Ok(())
}

impl Cron {
    fn times(&self) -> [&str; 5] {
        [&self.minute, &self.hour, &self.day, &self.month, &self.weekday]
    }

    fn check(&self) -> Result<()> {
        let present = self.state == Presence::Present;
        let error_message = match () {
            () if self.cron_file.as_ref().is_some_and(|file| file.as_str() == "/etc/crontab") => {
                "Will not manage /etc/crontab via cron_file, see documentation."
            }
            () if self.special_time.is_some() && self.times() != ["*"; 5] => {
                "You must specify time and date fields or special time."
            }
            () if present && self.cron_file.is_some() && self.user.is_none() => {
                "To use cron_file=... parameter you must specify user=... as well"
            }
            () if present && self.job.is_none() => "You must specify 'job' to install a new cron job or variable",
            () if present && !self.env && self.insertafter.as_ref().or(self.insertbefore.as_ref()).is_some() => {
                "Insertafter and insertbefore parameters are valid only with env=yes"
            }
            () if self.env && self.name.contains(' ') => "Invalid name for environment variable",
            () => return Ok(()),
        };
        bail!("{error_message}")
    }

    /// Only root may name a user, even itself.
    fn crontab<'a>(&self, host: &'a Host) -> Result<Command<'a>> {
        let other = self.user.as_ref().filter(|user| host.own_account().is_none_or(|own| own.name != **user));
        Ok(host.tool("crontab")?.option("-u", other))
    }

    fn record_crontab(&self, writer: &Writer) -> Result<()> {
        let user = self.user.clone().or_else(|| Some(writer.own_account()?.name)).unwrap_or_default();
        writer.record_setting(&format!("the crontab of {user}"), || {
            let crontab = self.crontab(writer)?;
            let (list, old) = (crontab.clone().arg("-l"), crontab.clone().arg("-l").run()?);
            Ok([list, if old.ok() { crontab.arg("-").input(&old.stdout) } else { crontab.arg("-r") }])
        })
    }

    fn read_crontab(&self, host: &Host, plan: &mut Plan) -> Result<String> {
        plan.lock_for_edit(host, Path::new("/var/spool/cron"))?;
        let (rc, table, _) = self.crontab(host)?.arg("-l").run_for_bytes()?;
        if rc != 0 && rc != 1 {
            bail!("Unable to read crontab");
        }
        // Some versions print a heading of their own, and would add it again.
        let is_heading = |index, line: &str| {
            index < 3
                && ["# DO NOT EDIT THIS FILE", "# (/", "# (- ", "# (Cron version"]
                    .iter()
                    .any(|start| line.starts_with(start))
        };
        Ok(decode(&table)
            .split_inclusive('\n')
            .enumerate()
            .filter(|(index, line)| !is_heading(*index, line))
            .map(|(_, line)| line)
            .collect())
    }

    fn job_line(&self) -> String {
        let schedule = self.special_time.as_ref().map_or_else(|| self.times().join(" "), |name| format!("@{name}"));
        let user = self.cron_file.as_ref().and(self.user.as_ref()).map(|user| format!("{user} ")).unwrap_or_default();
        let job = self.job.as_deref().unwrap_or_default().trim_matches(['\r', '\n']);
        format!("{}{schedule} {user}{job}", if self.disabled { "#" } else { "" })
    }

    fn edit_job(&self, lines: &mut Vec<String>) {
        let entry = [format!("{LABEL}{}", self.name), self.job_line()];
        let labelled = lines.iter().position(|line| *line == entry[0]).map(|index| index..lines.len().min(index + 2));
        if self.state == Presence::Absent {
            lines.drain(labelled.unwrap_or_default());
            return;
        }
        // The same job without a label is taken over.
        let bare = (0..lines.len())
            .find(|&index| lines[index] == entry[1] && (index == 0 || !lines[index - 1].starts_with(LABEL)));
        let place = labelled.or(bare.map(|index| index..index + 1)).unwrap_or(lines.len()..lines.len());
        lines.splice(place, entry);
    }

    fn edit_variable(&self, lines: &mut Vec<String>) -> Result<()> {
        let sets = |line: &str, name: &str| line.strip_prefix(name).is_some_and(|rest| rest.starts_with('='));
        let declaration = format!("{}=\"{}\"", self.name, self.job.as_deref().unwrap_or_default());
        if self.state == Presence::Absent {
            lines.retain(|line| !sets(line, &self.name));
        } else if lines.iter().any(|line| sets(line, &self.name)) {
            lines.iter_mut().filter(|line| sets(line, &self.name)).for_each(|line| line.clone_from(&declaration));
        } else if let Some(other) = self.insertafter.as_ref().or(self.insertbefore.as_ref()) {
            let Some(index) = lines.iter().position(|line| sets(line, other)) else {
                bail!("Variable named '{other}' not found.")
            };
            lines.insert(index + usize::from(self.insertafter.is_some()), declaration);
        } else {
            lines.insert(0, declaration);
        }
        Ok(())
    }
}
