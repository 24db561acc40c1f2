//! rocprofv3's CSV layouts, ROCm 6.2 to 7.x, and those of `rocpd2csv` and rocprof-compute.

mod calls;
mod dispatches;
mod number;
mod row;
mod table;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;
use rustc_hash::FxHashMap;

use super::assemble::{Owners, Reading, Wanted};
use super::discover::Place;
use super::error::{DAMAGED, TraceError};
use super::input::Meter;
use row::Row;
use table::Table;

/// In reading order: dispatches need their agents, and HIP calls are kept only for a dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Agents,
    Kernels,
    Counters,
    Hip,
    Markers,
}

/// Architecture by `Agent_Id` as it is spelt: `2`, `Agent 2` or `GPU 0`, in lower case.
type Agents = FxHashMap<String, Arc<str>>;

fn no_header(path: &Path) -> TraceError {
    TraceError::at(path, 1, format!("no rocprofv3 header is here: {DAMAGED}"))
}

/// What a file holds: what its name promises, or else what its header shows.
pub fn identify(path: &Path, promised: Option<Kind>) -> Result<Option<Kind>, TraceError> {
    if promised.is_some() {
        return Ok(promised);
    }
    let Some(mut table) = Table::open(path, &Meter::default())? else { return Ok(None) };
    let has = |keys: &[&str]| table.column(keys).is_some();
    Ok(if has(&["kernel_name"]) && has(&["counter_name"]) {
        Some(Kind::Counters)
    } else if has(&["kernel_name"]) && has(&["grid_size_x"]) {
        Some(Kind::Kernels)
    } else if has(&["kernel_name"]) && has(&["gpu_id"]) && has(&["grid_size"]) {
        Some(Kind::Counters)
    } else if has(&["logical_node_id"]) {
        Some(Kind::Agents)
    } else if let Some(domain) = table.column(&["domain"]) {
        match table.peek(domain)?.unwrap_or_default().to_ascii_uppercase() {
            domain if domain.starts_with(b"MARKER") => Some(Kind::Markers),
            domain if domain.starts_with(b"HIP") => Some(Kind::Hip),
            _ => None,
        }
    } else {
        None
    })
}

pub fn read(
    files: &[(PathBuf, Place, Kind)],
    meter: &Meter,
    reading: &mut Reading,
) -> Result<(), TraceError> {
    let mut files: Vec<_> = files.iter().collect();
    files.sort_by_key(|file| file.2);
    let mut agents: FxHashMap<String, Agents> = FxHashMap::default();
    let mut dispatched = None;
    for (path, place, kind) in files {
        let mut table = Table::open(path, meter)?.ok_or_else(|| no_header(path))?;
        let agents = agents.entry(place.key()).or_default();
        match kind {
            Kind::Agents => *agents = read_agents(&mut table)?,
            Kind::Kernels => dispatches::kernels(&mut table, place, agents, reading)?,
            Kind::Counters => dispatches::counters(&mut table, place, agents, reading)?,
            Kind::Hip => {
                let (wanted, last) = dispatched
                    .get_or_insert_with(|| (Wanted::of(reading), reading.last_correlations()));
                calls::hip(&mut table, place, wanted, last, reading)?;
            }
            Kind::Markers => calls::markers(&mut table, place, reading)?,
        }
        if table.unterminated {
            reading.trace.unterminated.push(place.shown.clone());
        }
    }
    Ok(())
}

fn read_agents(table: &mut Table) -> Result<Agents, TraceError> {
    let (node, name) = (table.require(&["Logical_Node_Id"])?, table.require(&["Name"])?);
    let kind = table.require(&["Agent_Type"])?;
    let mut gpus = table.rows(|(): &mut (), row, gpus| {
        if row.bytes(kind).eq_ignore_ascii_case(b"GPU") {
            let arch = String::from_utf8_lossy(row.bytes(name)).to_lowercase();
            gpus.push((row.id::<u64>(Some(node))?, Arc::<str>::from(arch)));
        }
        Ok(())
    })?;
    gpus.sort();
    let spellings = gpus.iter().enumerate().flat_map(|(index, (node, arch))| {
        [format!("{node}"), format!("agent {node}"), format!("gpu {index}")]
            .map(|spelling| (spelling, arch.clone()))
    });
    Ok(spellings.collect())
}

/// Says which process a row belongs to: its GUID's if it has one, else its file's.
struct Owner<'a> {
    owners: &'a Owners,
    guid: Option<usize>,
    of_file: u32,
}

/// The last GUID that a thread saw, and its process.
type LastGuid = Option<(Vec<u8>, u32)>;

impl<'a> Owner<'a> {
    fn new(table: &Table, place: &Place, owners: &'a Owners) -> Self {
        Self { owners, guid: table.column(&["guid"]), of_file: owners.index(&place.key()) }
    }

    #[inline(always)]
    fn of(&self, row: &Row, last: &mut LastGuid) -> u32 {
        let Some(column) = self.guid else { return self.of_file };
        match (row.bytes(column), &last) {
            (guid, Some((known, process))) if guid == known => *process,
            (guid, _) => {
                let process = self.owners.index(&String::from_utf8_lossy(guid).to_lowercase());
                last.insert((guid.to_vec(), process)).1
            }
        }
    }
}

fn times(table: &Table) -> [Option<usize>; 2] {
    [table.column(&["start_timestamp"]), table.column(&["end_timestamp"])]
}

/// Rejects a text that holds the end of one row or the start of another: two writers, or a cut and a paste.
fn unspliced(text: &str) -> Result<(), String> {
    static SEAM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""KERNEL_DISPATCH",|_API","|"([,;\t][0-9]+){4}|([0-9]+[,;\t]){4}""#).unwrap()
    });
    match text.contains('"') && SEAM.is_match(text) {
        true => Err("the row breaks off, and another begins inside it".into()),
        false => Ok(()),
    }
}
