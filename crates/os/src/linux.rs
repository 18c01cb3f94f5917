//! Files in memory, children, facts about this boot, inodes, and the kernel's keyring.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::Duration;

use linux_keyutils::{Key, KeyPermissionsBuilder, KeyRing, KeyRingIdentifier, Permission};
use rustix::fs::{CWD, FileType, IFlags, MemfdFlags, Mode, OFlags, StatVfsMountFlags, memfd_create};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, pidfd_open, prlimit};

/// The kernel lists a keyring only into a buffer that holds all of it.
const MOST_KEYS: usize = 4096;

/// Opens a path only to name it, which needs no right to read it.
pub const OPEN_AS_PATH: OFlags = OFlags::PATH;
/// A mount's `noexec`.
pub const NO_EXEC: StatVfsMountFlags = StatVfsMountFlags::NOEXEC;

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

/// Becomes readable when the child ends. Kernels before 5.3 have none.
pub fn exit_notice(child: &Child) -> Option<OwnedFd> {
    pidfd_open(Pid::from_child(child), PidfdFlags::empty()).ok()
}

/// How many processors this thread may run on.
pub fn usable_processors() -> Option<u32> {
    rustix::thread::sched_getaffinity(None).map(|set| set.count()).ok()
}

/// Over one, five and fifteen minutes.
pub fn load_averages() -> [f64; 3] {
    rustix::system::sysinfo().loads.map(|load| load as f64 / 65536.0)
}

pub fn netlink_socket() -> Option<OwnedFd> {
    rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None).ok()
}

/// The bits that `lsattr` shows.
pub fn inode_flags(file: &OwnedFd) -> Option<u32> {
    Some(rustix::fs::ioctl_getflags(file).ok()?.bits())
}

pub fn set_inode_flags(file: &OwnedFd, bits: u32) -> io::Result<()> {
    Ok(rustix::fs::ioctl_setflags(file, IFlags::from_bits_retain(bits))?)
}

/// Makes a device, pipe or socket of the type in `mode`, with no permissions.
pub fn make_special_file(path: &Path, mode: u32, device: u64) -> io::Result<()> {
    Ok(rustix::fs::mknodat(CWD, path, FileType::from_raw_mode(mode), Mode::empty(), device)?)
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
