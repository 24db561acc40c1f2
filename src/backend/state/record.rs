//! What a state remembers between runs, beside its files.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::lane::write_whole;
use super::prepared::{Mark, Prepared};
use super::{Recipe, Remembered};
use crate::source::FileTime;

pub const FILE: &str = "record";

/// One path of the source, as the state last saw it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    /// A hash of what it held; `None` if a step may have built from something else at that path.
    pub content: Option<u64>,
    /// The time that steps see it have.
    pub time: FileTime,
    pub is_input: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    pub seen: HashMap<OsString, Seen>,
    pub recipe: Recipe,
    /// What the caches held when `prepare` last succeeded, by its path from their folder. A file that
    /// `prepare` wrote has its mark. It may have found any other to be up to date.
    pub prepared_in_caches: BTreeMap<OsString, Option<Mark>>,
    /// `prepare` left stamps in a cache, which may stand for files that it left elsewhere.
    pub has_stamps_of_result: bool,
    /// When `prepare` first started, of the times since it last succeeded.
    pub preparing_since: Option<FileTime>,
    /// `None` if there is no result that a later run may use.
    pub prepared: Option<Prepared>,
    /// By each step's role.
    pub remembered: BTreeMap<String, Remembered>,
}

impl Record {
    pub fn read(state: &Path) -> Option<Self> {
        rmp_serde::from_slice(&fs::read(state.join(FILE)).ok()?).ok()
    }

    pub fn write(&self, state: &Path) -> io::Result<()> {
        write_whole(&state.join(FILE), &rmp_serde::to_vec(self).map_err(io::Error::other)?)
    }
}
