//! Parses the trailer, which is what `supervise.sh` reports after a step, on stdout behind the end
//! mark. It is a list of records, each a letter, a text and a NUL.

use crate::machine::{self, ProcessId};

#[derive(Default)]
pub struct Trailer {
    /// The step did not start, since its source was not there.
    pub lacked_source: bool,
    /// `None` if the disks were not measured.
    pub disk_full: Option<bool>,
    /// The step's files belong to this user again.
    pub has_given_back: bool,
    /// The folders that it was told to watch have the modes and owners that they had.
    pub has_same_folders: bool,
    /// The step exited 0, and none of its processes is left. This record comes last, and names this
    /// run, so that no job can print it by chance.
    pub has_succeeded: bool,
}

impl Trailer {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut trailer = Self::default();
        for record in bytes.split(|&byte| byte == 0) {
            match record {
                b"M" => trailer.lacked_source = true,
                b"F" => trailer.has_same_folders = true,
                b"G" => trailer.has_given_back = true,
                [b'D', table @ ..] => {
                    trailer.disk_full = any_is_full(&String::from_utf8_lossy(table))
                }
                [b'S', run @ ..] => {
                    trailer.has_succeeded = run == ProcessId::current().to_string().as_bytes()
                }
                _ => {}
            }
        }
        trailer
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
