//! The inode flags that `lsattr` shows.

use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};

use crate::prelude::*;

/// Bit, letter and the name that `stat` gives it, in `lsattr`'s order.
const FLAGS: [(u32, char, &str); 22] = [
    (0x1, 's', "zero"),
    (0x2, 'u', "undelete"),
    (0x8, 'S', "synchronous"),
    (0x1_0000, 'D', "dirsync"),
    (0x10, 'i', "immutable"),
    (0x20, 'a', "append"),
    (0x40, 'd', "nodump"),
    (0x80, 'A', "noatime"),
    (0x4, 'c', "compressed"),
    (0x800, 'E', "encrypted"),
    (0x4000, 'j', "journalled"),
    (0x1000, 'I', "indexed"),
    (0x8000, 't', "notail"),
    (0x2_0000, 'T', "blockroot"),
    (0x8_0000, 'e', "extents"),
    (0x80_0000, 'C', "nocow"),
    (0x200_0000, 'x', ""),
    (0x4000_0000, 'F', ""),
    (0x1000_0000, 'N', "inline"),
    (0x2000_0000, 'P', ""),
    (0x10_0000, 'V', ""),
    (0x400, 'm', ""),
];

/// The file system alone sets these.
const AUTOMATIC: &str = "eEINV";

/// Nothing for links, devices and file systems without flags.
fn open(path: &Path) -> Option<(OwnedFd, u32)> {
    path.symlink_metadata().ok().filter(|found| found.is_file() || found.is_dir())?;
    let file = rustix::fs::open(path, OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let bits = callsheet_os::inode_flags(&file)?;
    Some((file, bits))
}

pub(crate) fn letters(path: &Path) -> Option<String> {
    let (_, bits) = open(path)?;
    Some(FLAGS.iter().filter(|(bit, ..)| bits & bit != 0).map(|(_, letter, _)| letter).collect())
}

fn settable_bits() -> u32 {
    FLAGS.iter().filter(|(_, letter, _)| !AUTOMATIC.contains(*letter)).map(|(bit, ..)| bit).sum()
}

/// The flags that `chattr` can change.
pub(crate) fn settable(path: &Path) -> u32 {
    open(path).map_or(0, |(_, bits)| bits & settable_bits())
}

pub(crate) fn set_settable(path: &Path, wanted: u32) -> std::io::Result<()> {
    let Some((file, bits)) = open(path).filter(|(_, bits)| bits & settable_bits() != wanted) else { return Ok(()) };
    callsheet_os::set_inode_flags(&file, bits & !settable_bits() | wanted)
}

pub(crate) fn names(letters: &str) -> Vec<&'static str> {
    FLAGS.iter().filter(|(_, letter, name)| letters.contains(*letter) && !name.is_empty()).map(|flag| flag.2).collect()
}

/// The argument for `chattr` that takes `current` to `wanted`, unless it is there already.
pub(super) fn change(current: &str, wanted: &str) -> Option<String> {
    let letters = wanted.trim_start_matches(['+', '-', '=']);
    let all_set = letters.chars().all(|letter| current.contains(letter));
    match wanted.chars().next()? {
        '+' => (!all_set).then(|| wanted.to_owned()),
        '-' => letters.chars().any(|letter| current.contains(letter)).then(|| wanted.to_owned()),
        _ => {
            let only_those = current.chars().all(|letter| letters.contains(letter) || "eIN".contains(letter));
            (!all_set || !only_those).then(|| format!("={letters}"))
        }
    }
}

/// The inode's generation number, which `lsattr -v` calls its version.
#[allow(unsafe_code)]
pub(crate) fn generation(path: &Path) -> Option<u32> {
    use rustix::ioctl::{Opcode, Updater, ioctl, opcode};
    const GET_VERSION: Opcode = opcode::read::<std::ffi::c_long>(b'v', 1);
    let file = rustix::fs::open(path, OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut answer = [0_u32; 2];
    // SAFETY: FS_IOC_GETVERSION writes at most a long, and `answer` is as large as one.
    unsafe { ioctl(file, Updater::<GET_VERSION, _>::new(&mut answer)) }.ok()?;
    Some(answer[0])
}
