//! Owner, mode, label and flags: the options that every file module has.

use std::os::unix::fs::{PermissionsExt, lchown};

use super::{apply_mode, flags, inspect, selinux};
use crate::prelude::*;
use crate::text::non_empty;

#[derive(Args, Clone, Default)]
pub(crate) struct Attributes {
    /// Permissions, in octal (`"0644"`) or symbols (`u=rw,g=r`).
    pub mode: Option<Json>,
    /// The owning user, by name or number.
    pub owner: Option<String>,
    /// The owning group, by name or number.
    pub group: Option<String>,
    /// The SELinux user; `_default` takes the policy's.
    seuser: Option<String>,
    /// The SELinux role; `_default` takes the policy's.
    serole: Option<String>,
    /// The SELinux type; `_default` takes the policy's.
    setype: Option<String>,
    /// The SELinux level; `_default` takes the policy's.
    selevel: Option<String>,
    /// Inode flags, as `chattr` takes them.
    #[arg(alias = "attr")]
    attributes: Option<String>,
    /// Write in place where the file cannot be replaced atomically. By default, as `ANSIBLE_UNSAFE_WRITES` on the host says.
    pub unsafe_writes: bool,
}

/// What must change, each as before and after.
#[derive(Default)]
pub(crate) struct Differences {
    label: Option<(String, String)>,
    owner: Option<(u32, u32)>,
    group: Option<(u32, u32)>,
    mode: Option<(u32, u32)>,
    flags: Option<(String, String)>,
}

impl Differences {
    pub fn any(&self) -> bool {
        self.label.is_some() || self.owner.or(self.group).or(self.mode).is_some() || self.flags.is_some()
    }

    /// Adds to the `before` and `after` of a diff.
    pub fn show(&self, diff: &mut Json) {
        let label = |label: &str| json!(label.splitn(4, ':').collect::<Vec<_>>());
        let rows = [
            ("secontext", self.label.as_ref().map(|(old, new)| [label(old), label(new)])),
            ("owner", self.owner.map(|(old, new)| [old, new].map(Json::from))),
            ("group", self.group.map(|(old, new)| [old, new].map(Json::from))),
            ("mode", self.mode.map(|(old, new)| [old, new].map(|bits| format!("0{bits:03o}").into()))),
            ("attributes", self.flags.as_ref().map(|(old, new)| [json!(old), json!(new)])),
        ];
        for (key, [old, new]) in rows.into_iter().filter_map(|(key, row)| Some((key, row?))) {
            diff["before"][key] = old;
            diff["after"][key] = new;
        }
    }

    fn apply(&self, path: &Path) -> Result<()> {
        if let Some((_, label)) = &self.label {
            selinux::set_label(path, label)?;
        }
        if let Some((_, uid)) = self.owner {
            lchown(path, Some(uid), None).context("chown failed")?;
        }
        if let Some((_, gid)) = self.group {
            lchown(path, None, Some(gid)).context("chgrp failed")?;
        }
        match self.mode {
            Some((_, bits)) => fs::set_permissions(path, fs::Permissions::from_mode(bits)).context("chmod failed"),
            None => Ok(()),
        }
    }
}

impl Attributes {
    pub fn with_mode(&self, mode: Option<Json>) -> Self {
        Self { mode, ..self.clone() }
    }

    pub fn changes_owner_of(&self, host: &Host, found: &fs::Metadata) -> bool {
        let (uid, gid) = self.ids(host).unwrap_or_default();
        uid.is_some_and(|uid| uid != found.uid()) || gid.is_some_and(|gid| gid != found.gid())
    }

    /// The owner and group alone.
    pub fn ownership(&self) -> Self {
        Self { owner: self.owner.clone(), group: self.group.clone(), ..Self::default() }
    }

    /// The label that SELinux's policy gives a path.
    pub fn default_label() -> Self {
        let default = || Some("_default".to_owned());
        Self { seuser: default(), serole: default(), setype: default(), selevel: default(), ..Self::default() }
    }

    pub fn owned(uid: u32, gid: u32, mode: u32) -> Self {
        Self { owner: Some(uid.to_string()), group: Some(gid.to_string()), mode: Some(mode.into()), ..Self::default() }
    }

    /// A dry run has not made the accounts that earlier tasks would have, which is worth a word.
    pub fn warn_of_unknown_owners(&self, host: &Host) {
        let warn = |what: &str, number: &str, name: &str| {
            let by = if name.parse::<u32>().is_ok() { format!("with {number} ") } else { String::new() };
            host.warn(format!("failed to look up {what} {by}{name}. Create {what} up to this point in real play"));
        };
        self.owner
            .iter()
            .filter(|name| name.parse().map_or_else(|_| host.account(name), |uid| host.account_by_id(uid)).is_none())
            .for_each(|name| warn("user", "uid", name));
        self.group
            .iter()
            .filter(|name| name.parse().map_or_else(|_| host.group(name), |gid| host.group_by_id(gid)).is_none())
            .for_each(|name| warn("group", "gid", name));
    }

    /// The owner and group as numbers. Fails for unknown names.
    pub fn ids(&self, host: &Host) -> Result<(Option<u32>, Option<u32>)> {
        let uid = self.owner.as_deref().map(|name| {
            let uid = name.parse().ok().or_else(|| Some(host.account(name)?.uid));
            uid.ok_or_else(|| Failure::new(format!("chown failed: failed to look up user {name}")))
        });
        let gid = self.group.as_deref().map(|name| {
            let gid = name.parse().ok().or_else(|| Some(host.group(name)?.gid));
            gid.ok_or_else(|| Failure::new(format!("chgrp failed: failed to look up group {name}")))
        });
        Ok((uid.transpose()?, gid.transpose()?))
    }

    /// Compares with the path itself, not what it links to. Nothing differs where nothing is.
    pub fn differences(&self, host: &Host, path: &Path) -> Result<Differences> {
        let Some(found) = inspect(path)? else { return Ok(Differences::default()) };
        let named = |failure: Failure| failure.with("path", path.to_text());
        let (uid, gid) = self.ids(host).map_err(named)?;
        let pair = |old: u32, new: Option<u32>| new.filter(|new| *new != old).map(|new| (old, new));
        let bits = found.mode() & 0o7777;
        let mode = self.mode.as_ref().filter(|_| !found.is_symlink());
        let mode = mode.map(|mode| apply_mode(mode, bits, found.is_dir())).transpose().map_err(named)?;
        let flags = non_empty(&self.attributes).filter(|_| !found.is_symlink()).and_then(|wanted| {
            let current = flags::letters(path).unwrap_or_default();
            flags::change(&current, wanted).map(|change| (current, change))
        });
        Ok(Differences {
            label: self.label_difference(host, path),
            owner: pair(found.uid(), uid),
            group: pair(found.gid(), gid),
            mode: pair(bits, mode),
            flags,
        })
    }

    fn label_difference(&self, host: &Host, path: &Path) -> Option<(String, String)> {
        let wanted = [&self.seuser, &self.serole, &self.setype, &self.selevel].map(non_empty);
        wanted.iter().flatten().next()?;
        let current = selinux::label(path).filter(|_| !selinux::has_fixed_label(path))?;
        let merged = selinux::merge(&current, wanted, || selinux::default_label(host, path));
        (merged != current).then_some((current, merged))
    }

    /// Whether a file that is made now would differ from what is wanted.
    pub(super) fn would_alter_new_file(&self, host: &Host) -> bool {
        let (uid, gid) = self.ids(host).unwrap_or_default();
        let usual = 0o666 & !super::umask();
        uid.is_some_and(|uid| uid != rustix::process::geteuid().as_raw())
            || gid.is_some_and(|gid| gid != rustix::process::getegid().as_raw())
            || self.mode.as_ref().is_some_and(|mode| apply_mode(mode, usual, false).ok() != Some(usual))
    }

    /// Plans to set whatever differs on something that exists.
    pub fn converge<'a>(&self, host: &Host, plan: &mut Plan<'a>, path: &Path) -> Result<Differences> {
        let differences = self.differences(host, path)?;
        if differences.any() {
            let (wanted, path) = (self.clone(), path.to_owned());
            plan.change(move |writer| wanted.apply(writer, &path));
        }
        Ok(differences)
    }

    pub fn apply(&self, writer: &Writer, path: &Path) -> Result<()> {
        let differences = self.differences(writer, path)?;
        if !differences.any() {
            return Ok(());
        }
        writer.record_attributes(path)?;
        let mut flags = differences.flags.map(|(_, change)| change);
        // An immutable file takes no other change, so flags are dropped first and raised last.
        let chattr = |change: Option<String>| match change {
            Some(change) => writer.tool("chattr")?.arg(change).arg(Path::new(".").join(path)).succeed().map(drop),
            None => Ok(()),
        };
        chattr(flags.take_if(|change| change.starts_with('-')))?;
        self.apply_unrecorded(writer, path)?;
        chattr(flags)
    }

    /// Sets all but the flags, on something that this step has made.
    pub fn apply_unrecorded(&self, writer: &Writer, path: &Path) -> Result<()> {
        let apply =
            |differences: &Differences| differences.apply(path).map_err(|failure| failure.with("path", path.to_text()));
        let differences = self.differences(writer, path)?;
        if differences.owner.or(differences.group).is_none() {
            return apply(&differences);
        }
        // A change of owner clears setuid and setgid, so the mode is worked out afterwards.
        apply(&Differences { mode: None, ..differences })?;
        apply(&self.differences(writer, path)?)
    }

    /// As [`apply`](Self::apply) for something that was just made, adding what changes to the result's diff.
    pub fn apply_and_show(&self, writer: &Writer, path: &Path) -> Result<()> {
        let differences = self.differences(writer, path)?;
        writer.update("diff", |diff| {
            if diff.is_object() {
                differences.show(diff);
            }
        });
        self.apply(writer, path)
    }

    /// Makes a directory. It and each parent that had to be made get these attributes.
    pub fn make_directories(&self, writer: &Writer, path: &Path) -> Result<()> {
        // The parent of `a/.` is not `a`, so the dot must go first.
        let path: PathBuf = path.components().collect();
        let missing: Vec<&Path> = path.ancestors().take_while(|p| !p.as_os_str().is_empty() && !p.exists()).collect();
        for directory in missing.into_iter().rev().filter(|directory| !directory.ends_with("..")) {
            writer.record_path(directory)?;
            match fs::create_dir(directory) {
                // Another task may have been quicker.
                Err(_) if directory.is_dir() => {}
                outcome => {
                    outcome.context(format_args!("There was an issue creating {} as requested", directory.to_text()))?
                }
            }
            self.apply_and_show(writer, directory)?;
        }
        Ok(())
    }
}
