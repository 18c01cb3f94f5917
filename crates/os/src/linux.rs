//! Files in memory, the limits of children, facts about this boot, and the kernel's keyring.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::Child;
use std::time::Duration;

use linux_keyutils::{Key, KeyPermissionsBuilder, KeyRing, KeyRingIdentifier, Permission};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

/// The kernel lists a keyring only into a buffer that holds all of it.
const MOST_KEYS: usize = 4096;

/// A file that is on no disk. Children don't inherit it.
pub fn memory_file(name: &str) -> io::Result<File> {
    Ok(memfd_create(name, MemfdFlags::CLOEXEC)?.into())
}

/// A path by which this user's other processes can open one of our open files.
pub fn path_for_others(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

/// A path by which a child that we start can execute one of our open files.
pub fn path_for_exec(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Sets a running child's limit on open files. One that has already ended needs none.
pub fn limit_open_files(child: &Child, limit: Rlimit) {
    let _ = prlimit(Some(Pid::from_child(child)), Resource::Nofile, limit);
}

pub fn memory_bytes() -> Option<u64> {
    let system = rustix::system::sysinfo();
    Some(system.totalram.saturating_mul(system.mem_unit.into()))
}

pub fn uptime() -> Option<Duration> {
    Some(Duration::from_secs(rustix::system::sysinfo().uptime.unsigned_abs()))
}

/// Differs after each boot.
pub fn boot_id() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
}

fn user_keyring() -> Option<KeyRing> {
    KeyRing::from_special_id(KeyRingIdentifier::User, true).ok()
}

/// The secret of this name in the user's keyring.
pub fn read_key(name: &str) -> Option<Vec<u8>> {
    user_keyring()?.search(name).ok()?.read_to_vec().ok()
}

/// The name and secret of some key whose name starts so, which then lasts `lifetime` from now.
pub fn renew_key(prefix: &str, lifetime: Duration) -> Option<(String, Vec<u8>)> {
    let renewed = |key: Key| {
        let name = key.metadata().ok()?.get_description().to_owned();
        name.starts_with(prefix).then(|| key.set_timeout(lifetime.as_secs() as usize).ok())??;
        Some((name, key.read_to_vec().ok()?))
    };
    user_keyring()?.get_links(MOST_KEYS).ok()?.iter().filter_map(|link| link.as_key()).find_map(renewed)
}

/// Puts a secret in the user's keyring, in place of any of that name. `None` if it could not.
pub fn add_key(name: &str, secret: &[u8], lifetime: Duration) -> Option<()> {
    // Only a key's possessor may set its permissions, and a service or `sudo` may not possess the user's keyring.
    let key = KeyRing::from_special_id(KeyRingIdentifier::Thread, true).ok()?.add_key(name, secret).ok()?;
    key.set_perms(KeyPermissionsBuilder::builder().posessor(Permission::ALL).user(Permission::ALL).build()).ok()?;
    key.set_timeout(lifetime.as_secs() as usize).ok()?;
    user_keyring()?.link_key(key).ok()
}
