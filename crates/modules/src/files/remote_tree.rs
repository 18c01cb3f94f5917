//! Copying a tree within a host: a new directory is cloned whole, and one that exists gets what differs.

use std::fs::{File, Metadata, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};

use super::source::Source;
use crate::disk::{self, Algorithm, Attributes, WriteOptions};
use crate::prelude::*;

/// Python's comparison of directories passes over these names, so Ansible neither adds nor updates them.
const PASSED_OVER: [&str; 8] = ["RCS", "CVS", "tags", ".git", ".hg", ".bzr", "_darcs", "__pycache__"];

#[derive(Clone, Copy)]
pub(super) struct RemoteTree {
    pub follows_links: bool,
}

impl RemoteTree {
    fn check(self, path: &Path, found: &Metadata) -> Result<()> {
        if found.is_file() || found.is_dir() || (found.is_symlink() && !self.follows_links) {
            return Ok(());
        }
        fall_back!("copying {}, which is a special file or a link to follow", path.to_text())
    }

    /// Plans a copy that keeps modes, times and extended attributes, SELinux labels among them.
    pub fn clone_to(self, plan: &mut Plan, source: &Path, dest: &Path) -> Result<()> {
        let mut entries = vec![(source.to_owned(), source.metadata().at("read", source)?)];
        entries.extend(disk::descendants(source)?);
        entries.iter().try_for_each(|(path, found)| self.check(path, found))?;
        let (source, dest) = (source.to_owned(), dest.to_owned());
        plan.change(move |writer| {
            let copy_of = |path: &Path| dest.join(path.strip_prefix(&source).unwrap_or(path));
            writer.create_directories(disk::parent(&dest))?;
            writer.record_paths(entries.iter().map(|(path, _)| copy_of(path)))?;
            for (path, found) in &entries {
                writer.check_cancelled()?;
                create_like(path, found, &copy_of(path)).at("copy", path)?;
            }
            // Directories last, since filling one changes its time, and its mode may forbid it.
            let mut finished = entries.iter().rev().filter(|(_, found)| !found.is_symlink());
            finished.try_for_each(|(path, found)| copy_metadata(path, found, &copy_of(path)).at("copy", path))
        });
        Ok(())
    }

    pub fn merge(self, plan: &mut Plan, source: &Path, dest: &Path) -> Result<()> {
        for entry in fs::read_dir(source).at("list", source)? {
            let name = entry.at("list", source)?.file_name();
            let (from, to) = (source.join(&name), dest.join(&name));
            let Some(found) = disk::inspect(&from)? else { continue };
            self.check(&from, &found)?;
            if PASSED_OVER.iter().any(|passed| name == *passed) {
                fall_back!("copying {} into a directory that exists", from.to_text());
            }
            let Ok(old) = disk::inspect(&to) else {
                fall_back!("copying into {}, which can't be read", dest.to_text())
            };
            match old {
                None if found.is_dir() => self.clone_to(plan, &from, &to)?,
                None if found.is_symlink() => plan.change(move |writer| {
                    writer.record_path(&to)?;
                    create_like(&from, &found, &to).at("copy", &from)
                }),
                None => replace(plan, from, to, &found),
                Some(old) if old.is_dir() && found.is_dir() => self.merge(plan, &from, &to)?,
                Some(old) if old.is_file() && found.is_file() => {
                    if old.len() == found.len() && Algorithm::Sha1.of_file(&from)? == Algorithm::Sha1.of_file(&to)? {
                        continue;
                    }
                    if old.nlink() > 1 {
                        fall_back!("overwriting {}, which has other names too", to.to_text());
                    }
                    replace(plan, from, to, &found);
                }
                Some(old) if old.is_symlink() && fs::read_link(&from).ok() == fs::read_link(&to).ok() => {}
                Some(_) => fall_back!("copying {} over something of another kind", from.to_text()),
            }
        }
        Ok(())
    }
}

fn replace(plan: &mut Plan, from: PathBuf, to: PathBuf, found: &Metadata) {
    let attributes = Attributes::default().with_mode(Some((found.mode() & 0o7777).into()));
    plan.change(move |writer| {
        let mut staged = writer.stage(&to, &attributes)?;
        Source::File(from).write_to(writer, staged.file())?;
        staged.install(writer, &attributes, &WriteOptions::default()).map(drop)
    });
}

/// What is made stays private until it gets its source's mode.
fn create_like(source: &Path, found: &Metadata, dest: &Path) -> std::io::Result<()> {
    if found.is_symlink() {
        symlink(fs::read_link(source)?, dest)
    } else if found.is_dir() {
        std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700).create(dest)
    } else {
        let mut new = File::options().write(true).create_new(true).mode(0o600).open(dest)?;
        std::io::copy(&mut File::open(source)?, &mut new).map(drop)
    }
}

fn copy_metadata(source: &Path, found: &Metadata, dest: &Path) -> std::io::Result<()> {
    let new = File::open(dest)?;
    disk::copy_extended_attributes(&new, source, found.mode());
    disk::copy_times(&new, found)?;
    new.set_permissions(Permissions::from_mode(found.mode() & 0o7777))
}
