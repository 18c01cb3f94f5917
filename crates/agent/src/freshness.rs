//! Tells when a new sudo or su would give another result than the last one did.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const FILES: [&str; 17] = [
    "/etc/passwd",
    "/etc/group",
    "/etc/shadow",
    "/etc/nsswitch.conf",
    "/etc/login.defs",
    "/etc/environment",
    "/etc/default/locale",
    "/etc/locale.conf",
    "/etc/profile",
    "/etc/sudoers",
    "/etc/sudo.conf",
    "/etc/security/limits.conf",
    "/etc/security/pam_env.conf",
    "/etc/pam.d",
    "/etc/pam.d/sudo",
    "/etc/pam.d/su",
    "/etc/pam.d/common-session",
];
const FOLDERS: [&str; 3] = ["/etc/sudoers.d", "/etc/security/limits.d", "/etc/profile.d"];

/// Changes whenever an account, a limit, the system's environment or sudo's rules do.
pub fn stamp() -> u64 {
    let mut hasher = DefaultHasher::new();
    let mut add = |path: &Path| {
        path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())).hash(&mut hasher);
    };
    FILES.iter().chain(&FOLDERS).for_each(|path| add(Path::new(path)));
    FOLDERS.iter().flat_map(fs::read_dir).flatten().flatten().for_each(|entry| add(&entry.path()));
    hasher.finish()
}
