//! Tells whether a file that was read before is still the same.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

/// File systems take their times from a clock that ticks this seldom, at worst.
const FINE_TICK: Duration = Duration::from_millis(20);
/// For those that keep only whole seconds, or pairs of them.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// Equal stamps mean equal content. It holds the ctime, since a program can set the mtime back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStamp {
    device: u64,
    inode: u64,
    size: u64,
    changed: SystemTime,
}

impl FileStamp {
    /// `None` if the file changed so lately that a further change could get the same time. It must then be read anew.
    pub fn of(metadata: &Metadata) -> Option<Self> {
        Self::at(metadata, SystemTime::now())
    }

    fn at(metadata: &Metadata, now: SystemTime) -> Option<Self> {
        let since_epoch = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
        let changed = SystemTime::UNIX_EPOCH + since_epoch;
        let tick = if metadata.ctime_nsec() == 0 { COARSE_TICK } else { FINE_TICK };
        // What a device or a file of /proc gives has nothing to do with its times.
        let is_stable = metadata.is_file() && metadata.len() > 0 && now.duration_since(changed).ok()? > tick;
        is_stable.then(|| Self { device: metadata.dev(), inode: metadata.ino(), size: metadata.len(), changed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_has_no_stamp_until_the_clock_has_moved_on() {
        let metadata = std::fs::metadata(std::env::current_exe().unwrap()).unwrap();
        let stamp = FileStamp::at(&metadata, SystemTime::now() + 2 * COARSE_TICK).unwrap();
        assert_eq!(FileStamp::at(&metadata, stamp.changed + FINE_TICK / 2), None);
        assert_eq!(FileStamp::of(&std::fs::metadata("/proc/uptime").unwrap()), None);
    }
}
