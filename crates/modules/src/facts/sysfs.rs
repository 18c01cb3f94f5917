//! A device's directory in `/sys`. Holding it open spares each of its many small files the walk through links.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{CWD, Mode, OFlags, openat, readlinkat};

use crate::disk;
use crate::prelude::*;

/// One that is missing has no files.
pub(super) struct Directory(Option<OwnedFd>);

impl Directory {
    pub fn open(path: impl AsRef<Path>) -> Self {
        Self::within(CWD, path.as_ref())
    }

    fn within(parent: impl AsFd, path: &Path) -> Self {
        Self(openat(parent, path, callsheet_os::OPEN_AS_PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok())
    }

    pub fn child(&self, name: &str) -> Self {
        self.0.as_ref().map_or(Self(None), |parent| Self::within(parent, name.as_ref()))
    }

    pub fn exists(&self) -> bool {
        self.0.is_some()
    }

    /// The kernel gives such a file whole in one read, and it is a page at most.
    pub fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        let file = openat(self.0.as_ref()?, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let mut page = [0; 4096];
        let count = rustix::io::read(file, &mut page).ok()?;
        Some(page[..count].to_vec())
    }

    /// As [`disk::read_trimmed`].
    pub fn read_trimmed(&self, name: &str) -> Option<String> {
        disk::trimmed(&self.bytes(name)?)
    }

    /// The last part of where a link leads.
    pub fn link_name(&self, name: &str) -> Option<String> {
        let target = readlinkat(self.0.as_ref()?, name, Vec::new()).ok()?;
        Some(target.to_str().ok()?.rsplit('/').next()?.to_owned())
    }
}
