//! The functions of `linux.rs` on a system that lacks their calls.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::Duration;

use rustix::fs::{OFlags, StatVfsMountFlags};
use rustix::process::Rlimit;

pub const OPEN_AS_PATH: OFlags = OFlags::RDONLY;
pub const NO_EXEC: StatVfsMountFlags = StatVfsMountFlags::empty();

/// These files hold secrets or the Linux agent, so one on a disk would not do.
pub fn memory_file(name: &str) -> io::Result<File> {
    Err(io::Error::new(io::ErrorKind::Unsupported, format!("`{name}` needs a file in memory, which only Linux has")))
}

pub fn path_for_others(file: &File) -> PathBuf {
    format!("/dev/fd/{}", file.as_raw_fd()).into()
}

pub use path_for_others as path_for_exec;

/// The child keeps our raised limit.
pub fn limit_open_files(_: &Child, _: Rlimit) {}

pub fn exit_notice(_: &Child) -> Option<OwnedFd> {
    None
}

pub fn usable_processors() -> Option<u32> {
    None
}

/// Only the agent gathers facts, and it is a Linux program.
pub fn load_averages() -> [f64; 3] {
    [f64::NAN; 3]
}

pub fn netlink_socket() -> Option<OwnedFd> {
    None
}

pub fn inode_flags(_: &OwnedFd) -> Option<u32> {
    None
}

pub fn set_inode_flags(_: &OwnedFd, _bits: u32) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn make_special_file(_: &Path, _mode: u32, _device: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn memory_bytes() -> Option<u64> {
    None
}

pub fn uptime() -> Option<Duration> {
    None
}

/// Without it, a resume takes every unfinished journal as one that a power cut may have shortened.
pub fn boot_id() -> Option<String> {
    None
}

pub fn read_key(_name: &str) -> Option<Vec<u8>> {
    None
}

pub fn renew_key(_prefix: &str, _lifetime: Duration) -> Option<(String, Vec<u8>)> {
    None
}

pub fn add_key(_name: &str, _secret: &[u8], _lifetime: Duration) -> Option<()> {
    None
}
