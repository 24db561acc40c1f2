//! The fields that `dispatches` and `calls` both read: a row's process, its times and its text.

use std::sync::LazyLock;

use regex::Regex;

use super::row::Row;
use super::table::Table;
use crate::trace::assemble::ProcessKeys;
use crate::trace::location::Location;

/// Says which process a row belongs to: its GUID's if it has one, else its file's.
pub struct RowProcess<'a> {
    keys: &'a ProcessKeys,
    guid: Option<usize>,
    pub of_file: u32,
}

/// The last GUID that a thread saw, and its process.
pub type LastGuid = Option<(Vec<u8>, u32)>;

impl<'a> RowProcess<'a> {
    pub fn new(table: &Table, location: &Location, keys: &'a ProcessKeys) -> Self {
        Self { keys, guid: table.column(&["guid"]), of_file: keys.index(&location.key()) }
    }

    #[inline(always)]
    pub fn of(&self, row: &Row, last: &mut LastGuid) -> u32 {
        let Some(column) = self.guid else { return self.of_file };
        let guid = row.bytes(column);
        if let Some((known, process)) = last
            && guid == known.as_slice()
        {
            return *process;
        }
        let process = self.keys.index(&String::from_utf8_lossy(guid).to_lowercase());
        *last = Some((guid.to_vec(), process));
        process
    }
}

pub fn times(table: &Table) -> [Option<usize>; 2] {
    [table.column(&["start_timestamp"]), table.column(&["end_timestamp"])]
}

/// Rejects a text that contains the end of one row or the start of another. That happens when two
/// processes write one file, or when part of a file is lost.
pub fn unspliced(text: &str) -> Result<(), String> {
    static SEAM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""KERNEL_DISPATCH",|_API","|"([,;\t][0-9]+){4}|([0-9]+[,;\t]){4}""#).unwrap()
    });
    if text.contains('"') && SEAM.is_match(text) {
        return Err("the row breaks off, and another begins inside it".into());
    }
    Ok(())
}
