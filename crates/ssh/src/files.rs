//! The controller's side of a login: its account, and files that are read once unless they change.

use std::collections::HashMap;
use std::ffi::CStr;
use std::fs::Metadata;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Copy, PartialEq)]
pub struct Stamp(u64, u64, i64, i64);

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.ino(), metadata.size(), metadata.ctime(), metadata.ctime_nsec())
    }
}

pub struct Cache<T>(Mutex<HashMap<PathBuf, (Stamp, Arc<T>)>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Cache<T> {
    pub fn get(&self, path: &Path, parse: impl FnOnce(&str, &Metadata) -> T) -> io::Result<Arc<T>> {
        let metadata = path.metadata()?;
        let mut entries = self.0.lock();
        if let Some((_, parsed)) = entries.get(path).filter(|(stamp, _)| *stamp == Stamp::of(&metadata)) {
            return Ok(parsed.clone());
        }
        let parsed = Arc::new(parse(&String::from_utf8_lossy(&std::fs::read(path)?), &metadata));
        entries.insert(path.to_owned(), (Stamp::of(&metadata), parsed.clone()));
        Ok(parsed)
    }
}

/// ssh takes these from the account database, whatever the environment says.
pub struct Account {
    pub name: String,
    pub home: String,
    pub uid: u32,
}

impl Account {
    #[allow(unsafe_code)]
    pub fn current() -> Option<Self> {
        let uid = rustix::process::getuid().as_raw();
        let (mut entry, mut strings, mut found) = (MaybeUninit::uninit(), vec![0; 1 << 16], std::ptr::null_mut());
        // SAFETY: the buffers have the sizes given. `found` stays null, or points at `entry`, whose strings end in a
        // zero and lie in `strings`.
        unsafe {
            libc::getpwuid_r(uid, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found);
            let entry = found.as_ref()?;
            let text = |field| CStr::from_ptr(field).to_str().ok().map(str::to_owned);
            Some(Self { name: text(entry.pw_name)?, home: text(entry.pw_dir)?, uid })
        }
    }
}
