//! Tells from a file's metadata whether it has changed, so that it need not be read again.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use serde::{Deserialize, Serialize};

const SECOND: i64 = 1_000_000_000;

/// Nanoseconds since 1970.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct FileTime(i64);

impl FileTime {
    /// After this long, the clock that Linux stamps files by has surely moved on.
    pub const TICK: Duration = Duration::from_millis(11);

    pub fn new(seconds: i64, nanoseconds: i64) -> Self {
        Self(seconds.saturating_mul(SECOND).saturating_add(nanoseconds))
    }

    pub fn of(time: SystemTime) -> Self {
        Self::default().plus(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }

    /// No file that is written from now on gets an earlier time.
    pub fn now() -> Self {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
        Self::new(now.tv_sec, now.tv_nsec)
    }

    pub fn modified(metadata: &Metadata) -> Self {
        Self::new(metadata.mtime(), metadata.mtime_nsec())
    }

    /// When the file was last written, renamed or given another mode. No program can set this.
    pub fn changed(metadata: &Metadata) -> Self {
        Self::new(metadata.ctime(), metadata.ctime_nsec())
    }

    pub fn plus(self, time: Duration) -> Self {
        Self(self.0.saturating_add(time.as_nanos().try_into().unwrap_or(i64::MAX)))
    }

    /// It is zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    /// Whether a file that has this time may have got it after `start`. Some file systems keep only
    /// whole seconds.
    pub fn is_since(self, start: Self) -> bool {
        self >= start || self == Self::new(start.seconds(), 0)
    }

    pub fn seconds(self) -> i64 {
        self.0.div_euclid(SECOND)
    }

    pub fn nanoseconds(self) -> i64 {
        self.0.rem_euclid(SECOND)
    }

    /// Makes it the time at which a file, a folder or a link was modified.
    pub fn give_to(self, path: &Path) -> io::Result<()> {
        let time = Timespec { tv_sec: self.seconds(), tv_nsec: self.nanoseconds() };
        let times = Timestamps { last_access: time, last_modification: time };
        Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    pub size: u64,
    pub modified: FileTime,
    changed: FileTime,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.len(),
            modified: FileTime::modified(metadata),
            changed: FileTime::changed(metadata),
        }
    }

    /// Whether the file system keeps only whole seconds, and so can hide a change.
    pub fn is_coarse(&self) -> bool {
        self.changed.nanoseconds() == 0
    }

    /// Whether any write after `time` is sure to give the file another stamp.
    pub fn is_settled_at(&self, time: FileTime) -> bool {
        let tick = if self.is_coarse() { Duration::from_secs(2) } else { FileTime::TICK };
        self.changed.plus(tick) < time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_is_settled_only_once_its_file_systems_clock_has_moved_on() {
        for (nanoseconds, too_soon, settled) in [(500, 5, 20), (0, 1900, 2100)] {
            let changed = FileTime::new(1000, nanoseconds);
            let stamp = Stamp { inode: 1, size: 1, modified: changed, changed };
            let after = |milliseconds| changed.plus(Duration::from_millis(milliseconds));
            assert!(!stamp.is_settled_at(after(too_soon)));
            assert!(stamp.is_settled_at(after(settled)));
        }
    }
}
