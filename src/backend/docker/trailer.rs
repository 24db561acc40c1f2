//! Parses the trailer, which is what `supervise.sh` reports after a step, on stdout behind the end
//! mark. `files` takes the step's changes from it.
//!
//! It is a list of records, each a letter, a text and a NUL. The script only says what it sees, and
//! the decisions are made here.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::backend::workspace::{Changes, Kind};
use crate::machine;

#[derive(Default)]
pub struct Trailer {
    /// The step did not start, since its source was not there.
    pub lacked_source: bool,
    /// `None` if the disks were not measured.
    pub disk_full: Option<bool>,
    /// `None` unless the list is whole, and can be trusted.
    pub listing: Option<Listing>,
}

#[derive(Default)]
pub struct Listing {
    pub changes: Changes,
    /// The folders that the step's user cannot read.
    pub unreadable: Vec<PathBuf>,
}

impl Trailer {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut trailer = Self::default();
        let mut listing = Listing::default();
        let mut inodes = Vec::new();
        for record in bytes.split(|&byte| byte == 0) {
            let Some((&letter, text)) = record.split_first() else { continue };
            let path = || PathBuf::from(OsStr::from_bytes(text.get(2..).unwrap_or_default()));
            match letter {
                b'M' => trailer.lacked_source = true,
                b'D' => trailer.disk_full = any_is_full(&String::from_utf8_lossy(text)),
                b'f' => listing.add(path(), Kind::File),
                b'l' => listing.add(path(), Kind::Link),
                b'o' => listing.add(path(), Kind::Other),
                b'd' => listing.add(path(), Kind::Folder),
                b'u' => listing.unreadable.push(path()),
                b'n' => {
                    listing.changes.names.insert(path());
                }
                b'i' => inodes.push(text),
                // A folder with another inode than at the start has taken that one's place.
                b'E' if inodes.first() == inodes.last() => {
                    trailer.listing = Some(listing);
                    break;
                }
                _ => break,
            }
        }
        trailer
    }
}

impl Listing {
    fn add(&mut self, path: PathBuf, kind: Kind) {
        if kind == Kind::Folder {
            self.changes.listed.insert(path.clone());
        }
        self.changes.touched.insert(path, kind);
    }
}

/// Reads what `df -Pk` printed.
fn any_is_full(table: &str) -> Option<bool> {
    let is_full = |line: &str| {
        let mut kibs = line.split_whitespace().filter_map(|word| word.parse::<u64>().ok());
        let size = kibs.next()?;
        let free = kibs.nth(1)?;
        Some(machine::counts_as_full(size.saturating_mul(1024), free.saturating_mul(1024)))
    };
    table.lines().skip(1).filter_map(is_full).max()
}
