//! The one way in which a file's content is replaced: staged in private beside it, checked, then renamed.

use std::fs::{File, Metadata, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, fchown};

use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr, listxattr};
use tempfile::NamedTempFile;

use super::{Attributes, inspect, parent, selinux, umask};
use crate::host::Output;
use crate::prelude::*;
use crate::temporary::{self, InUse, TempDir};
use crate::text::{non_empty, split_words};

#[derive(Args, Clone, Default)]
pub(crate) struct WriteOptions {
    /// Keep a timestamped copy of the old content.
    pub backup: bool,
    /// A command that must accept the new content first; `%s` stands for its temporary file.
    pub validate: Option<String>,
}

impl WriteOptions {
    pub fn backup(backup: bool) -> Self {
        Self { backup, validate: None }
    }

    /// To be called when a write is planned: `validate` is the user's command, and so needs a slot.
    pub fn request_slot(&self, plan: &mut Plan) {
        if non_empty(&self.validate).is_some() {
            plan.require_slot();
        }
    }

    fn check(&self, writer: &Writer, staged: &Path) -> Result<()> {
        let Some(template) = non_empty(&self.validate) else { return Ok(()) };
        if !template.contains("%s") {
            bail!("validate must contain %s: {template}");
        }
        let path = staged.to_text();
        let fill = |word: &String| {
            writer.expand(word).split("%%").map(|piece| piece.replace("%s", &path)).collect::<Vec<_>>().join("%")
        };
        let output = writer.command_line(&split_words(template)?.iter().map(fill).collect::<Vec<_>>())?.run()?;
        if !output.ok() {
            let Output { rc, stdout, stderr } = output;
            let failure = Failure::new(format!("failed to validate: rc:{rc} error:{stderr}"));
            return Err(failure.with("exit_status", rc).with("stdout", stdout).with("stderr", stderr));
        }
        Ok(())
    }
}

/// New content that has not taken the old one's place yet. Dropping it leaves no trace.
pub(crate) struct Staged {
    file: NamedTempFile,
    in_use: InUse,
    destination: PathBuf,
    beside: bool,
    /// A file on this host to take the mode, times and extended attributes from, in place of the old file's.
    model: Option<PathBuf>,
    /// Whether a link that is replaced passes on the attributes of what it leads to.
    pub inherits_through_link: bool,
    /// The path that a backup is named after.
    pub backup_of: PathBuf,
}

impl Staged {
    pub fn file(&mut self) -> &mut File {
        self.file.as_file_mut()
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn modelled_on(self, model: &Path) -> Self {
        Self { model: Some(model.to_owned()), ..self }
    }

    /// Puts the content in place, and returns the name of the backup if one was made.
    pub fn install(
        self,
        writer: &Writer,
        attributes: &Attributes,
        write_options: &WriteOptions,
    ) -> Result<Option<String>> {
        // The lock is bound first, so that it is dropped after the file.
        let Self { in_use: _in_use, file, destination, beside, model, inherits_through_link, backup_of } = self;
        let old = match inspect(&destination)? {
            Some(old) if old.is_symlink() => destination.metadata().ok().filter(|_| inherits_through_link),
            old => old,
        };
        let model = model.map(|path| path.metadata().at("read", &path).map(|found| (path, found))).transpose()?;
        let mode = match (&model, &old) {
            (Some((_, model)), _) if destination.exists() || destination.is_symlink() => model.mode() & 0o7777,
            (_, Some(old)) => old.mode() & 0o7777,
            _ => 0o666 & !umask(),
        };
        // A change of owner clears setuid, and setgid on what its group can run.
        let own = file.as_file().metadata().at("read", &destination)?;
        let before = old.as_ref().filter(|_| model.is_none()).unwrap_or(&own);
        let cleared = if mode & 0o010 == 0 { 0o4000 } else { 0o6000 };
        let mode = if attributes.changes_owner_of(writer, before) { mode & !cleared } else { mode };
        // The final mode is worked out first, so that the staged file is never more open than that.
        let mode = attributes.mode.as_ref().map_or(Ok(mode), |wanted| super::apply_mode(wanted, mode, false))?;
        let attributes = attributes.with_mode(Some(mode.into()));
        if beside {
            if let Some((path, found)) = &model {
                copy_extended_attributes(file.as_file(), path, mode);
                copy_times(file.as_file(), found).at("write", &destination)?;
            }
            match old.as_ref().filter(|_| model.is_none()) {
                Some(old) => inherit(file.as_file(), &destination, old, mode),
                None => apply_default_label(writer, file.path(), &destination),
            }
            attributes.apply_unrecorded(writer, file.path()).map_err(|f| f.with("path", destination.to_text()))?;
        }
        // Closed for writing, or a validator could not execute it.
        let staged = file.into_temp_path();
        let content = File::open(&staged).ok();
        write_options.check(writer, &staged)?;
        let backup = (write_options.backup && destination.exists()).then(|| writer.back_up(&backup_of)).transpose()?;
        let renamed = if beside {
            staged.persist(&destination).map_err(|e| e.error)
        } else {
            Err(std::io::ErrorKind::CrossesDevices.into())
        };
        match (renamed, content) {
            (Err(_), Some(content)) if attributes.unsafe_writes => overwrite(content, &destination)?,
            (outcome, _) => outcome.at("replace", &destination)?,
        }
        attributes.apply(writer, &destination)?;
        Ok(backup)
    }
}

fn overwrite(mut content: File, destination: &Path) -> Result<()> {
    let copied = File::create(destination).and_then(|mut file| std::io::copy(&mut content, &mut file));
    copied.map(drop).at("write", destination)
}

fn apply_default_label(host: &Host, staged: &Path, destination: &Path) {
    if let Some(label) = selinux::default_label(host, destination) {
        // Some file systems take no labels.
        let _ = selinux::set_label(staged, &label);
    }
}

/// Carries over the owner, extended attributes, ACL and label, as far as this user may.
fn inherit(new: &File, old_path: &Path, old: &Metadata, mode: u32) {
    let _ = fchown(new, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(new, None, Some(old.gid())));
    copy_extended_attributes(new, old_path, mode);
}

pub(crate) fn copy_times(new: &File, old: &Metadata) -> std::io::Result<()> {
    new.set_times(fs::FileTimes::new().set_accessed(old.accessed()?).set_modified(old.modified()?))
}

/// `mode` is the one that the new file is to have.
pub(crate) fn copy_extended_attributes(new: &File, old_path: &Path, mode: u32) {
    const ACL: &[u8] = b"system.posix_acl_access";
    // An ACL from the directory's default is not the old file's.
    let _ = fremovexattr(new, ACL);
    let (mut names, mut value) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let length = listxattr(old_path, &mut names[..]).unwrap_or(0);
    // These vouch for the old content.
    let stale = [&b"security.ima"[..], b"security.evm", b"security.capability", b""];
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !stale.contains(name)) {
        let Ok(length) = getxattr(old_path, name, &mut value[..]) else { continue };
        if name == ACL {
            narrow_acl(&mut value[..length], mode);
        }
        let _ = fsetxattr(new, name, &value[..length], XattrFlags::empty());
    }
}

/// Setting an ACL sets the mode too, so its mask and its entry for others must already be the final ones.
fn narrow_acl(acl: &mut [u8], mode: u32) {
    for entry in acl.get_mut(4..).unwrap_or_default().chunks_exact_mut(8) {
        match entry[0] {
            0x10 => entry[2] = (mode >> 3 & 7) as u8,
            0x20 => entry[2] = (mode & 7) as u8,
            _ => {}
        }
    }
}

/// Validators often go by the extension.
pub(crate) fn draft_suffix(destination: &Path) -> std::ffi::OsString {
    let suffix = destination.extension().map(|extension| format!(".{}", extension.to_text()));
    suffix.filter(|suffix| suffix.len() < 16).unwrap_or_default().to_os()
}

impl Writer<'_> {
    pub fn stage(&self, destination: &Path, attributes: &Attributes) -> Result<Staged> {
        self.record_path(destination)?;
        if attributes.unsafe_writes && destination.is_symlink() {
            // Writing in place goes through the link.
            self.record_path(&super::resolve(destination))?;
        }
        let suffix = draft_suffix(destination);
        let create = |directory: &Path| temporary::draft(directory, destination, &suffix, 0o600);
        let directory = parent(destination);
        let ((file, in_use), beside) = match create(directory) {
            Ok(file) => (file, true),
            Err(_) if attributes.unsafe_writes => {
                (create(&self.temporary_directory()).at("stage", destination)?, false)
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                bail!("Destination directory {} does not exist", directory.to_text())
            }
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                bail!("Destination {} not writable", directory.to_text())
            }
            Err(error) => return Err(error).at("write in", directory),
        };
        let (destination, backup_of) = (destination.to_owned(), destination.to_owned());
        Ok(Staged { file, in_use, destination, beside, model: None, inherits_through_link: true, backup_of })
    }

    /// Replaces a file by `content`, and returns the name of the backup if one was made.
    pub fn write(
        &self,
        path: &Path,
        content: &[u8],
        attributes: &Attributes,
        options: &WriteOptions,
    ) -> Result<Option<String>> {
        let mut staged = self.stage(path, attributes)?;
        staged.file().write_all(content).at("write", path)?;
        staged.install(self, attributes, options)
    }

    pub fn back_up(&self, path: &Path) -> Result<String> {
        let old = path.metadata().at("back up", path)?;
        let stamp = self.now().strftime("%Y-%m-%d@%H:%M:%S").to_string();
        // The number is the process id in Ansible; one resident process may make several backups in a second.
        let name = |number: u32| format!("{}.{number}.{stamp}~", path.to_text());
        let free = (std::process::id()..).map(name).find(|name| name.to_path().symlink_metadata().is_err());
        let backup = free.unwrap_or_default();
        self.record_path(&backup.to_path())?;
        let copy = || {
            let mut new = File::options().write(true).create_new(true).mode(0o600).open(backup.to_path())?;
            std::io::copy(&mut File::open(path)?, &mut new)?;
            inherit(&new, path, &old, old.mode());
            new.set_permissions(Permissions::from_mode(old.mode()))?;
            new.set_modified(old.modified()?)
        };
        copy().at("back up", path)?;
        Ok(backup)
    }
}

impl Host<'_> {
    /// A private directory that is removed when dropped.
    pub fn temp_dir(&self) -> Result<TempDir> {
        self.temp_dir_in(&self.temporary_directory())
    }

    pub fn temp_dir_in(&self, directory: &Path) -> Result<TempDir> {
        TempDir::new_in(directory).at("write in", directory)
    }
}
