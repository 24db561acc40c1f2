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

use super::assemble::{ProcessKeys, Reading, Wanted};
use super::error::TraceError;
use super::input::Meter;
use super::location::Location;
use super::model::Agent;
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
    /// Both of those in one file, as `rocpd convert` writes them.
    Calls,
}

/// GPUs by `Agent_Id` as it is spelt: `2`, `Agent 2` or `GPU 0`, in lower case.
type Agents = FxHashMap<String, Agent>;

fn no_header(path: &Path) -> TraceError {
    TraceError::damaged(path, "no rocprofv3 header is here").at_line(1)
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
            _ if table.column(&["guid"]).is_some() && table.column(&["function"]).is_some() => {
                Some(Kind::Calls)
            }
            domain if domain.starts_with(b"MARKER") => Some(Kind::Markers),
            domain if domain.starts_with(b"HIP") => Some(Kind::Hip),
            _ => None,
        }
    } else {
        None
    })
}

pub fn read(
    files: &[(PathBuf, Location, Kind)],
    meter: &Meter,
    reading: &mut Reading,
) -> Result<(), TraceError> {
    let mut files: Vec<_> = files.iter().collect();
    files.sort_by_key(|file| file.2);
    let mut agents: FxHashMap<String, Agents> = FxHashMap::default();
    let mut dispatched = None;
    for (path, location, kind) in &files {
        let mut table = Table::open(path, meter)?.ok_or_else(|| no_header(path))?;
        let agents = agents.entry(location.key()).or_default();
        match kind {
            Kind::Agents => *agents = read_agents(&mut table)?,
            Kind::Kernels => dispatches::kernels(&mut table, location, agents, reading)?,
            Kind::Counters => dispatches::counters(&mut table, location, agents, reading)?,
            Kind::Markers => calls::markers(&mut table, location, false, reading)?,
            Kind::Hip | Kind::Calls => {
                let mixed = *kind == Kind::Calls;
                let (wanted, last) = dispatched
                    .get_or_insert_with(|| (Wanted::of(reading), reading.last_correlations()));
                calls::hip(&mut table, location, mixed, wanted, last, reading)?;
                if mixed {
                    table = Table::open(path, &Meter::default())?.ok_or_else(|| no_header(path))?;
                    calls::markers(&mut table, location, true, reading)?;
                }
            }
        }
        if table.unterminated {
            reading.trace.unterminated.push(location.shown.clone());
        }
        // A converter may write a file for an empty table, and `counter.NAME` misses lost counters.
        if !table.has_rows && table.column(&["guid"]).is_none() && *kind != Kind::Counters {
            reading.trace.header_only.push(location.shown.clone());
        }
        if table.saw_rounded_time() {
            reading.warn_of_rounding(location);
        }
        reading.saw_file_of(location.pid(), table.has_rows && *kind != Kind::Agents);
    }
    // A cut takes the line end from one file, and an editor from all.
    if files.len() > 2 && reading.trace.unterminated.len() == files.len() {
        reading.trace.unterminated.clear();
    }
    Ok(())
}

fn read_agents(table: &mut Table) -> Result<Agents, TraceError> {
    let node = table.require(&["Logical_Node_Id"])?;
    let name = table.require(&["Name"])?;
    let kind = table.require(&["Agent_Type"])?;
    let absolute = table.column(&["node_id"]).unwrap_or(node);
    let mut gpus = table.rows(|(): &mut (), row, gpus| {
        if row.bytes(kind).eq_ignore_ascii_case(b"GPU") {
            let arch = Arc::<str>::from(String::from_utf8_lossy(row.bytes(name)).to_lowercase());
            gpus.push((Agent { node: row.id(Some(node))?, arch }, row.id::<u64>(Some(absolute))?));
        }
        Ok(())
    })?;
    gpus.sort_by_key(|(gpu, _)| gpu.node);
    let mut agents = Agents::default();
    // `--agent-index absolute` writes Node_Id. The default's ids come second, and so prevail.
    let absolute = gpus.iter().map(|(gpu, absolute)| (*absolute, gpu));
    for (id, gpu) in absolute.chain(gpus.iter().map(|(gpu, _)| (gpu.node, gpu))) {
        agents.extend([format!("{id}"), format!("agent {id}")].map(|id| (id, gpu.clone())));
    }
    agents.extend(gpus.into_iter().enumerate().map(|(at, (gpu, _))| (format!("gpu {at}"), gpu)));
    Ok(agents)
}

/// Says which process a row belongs to: its GUID's if it has one, else its file's.
struct RowProcess<'a> {
    keys: &'a ProcessKeys,
    guid: Option<usize>,
    of_file: u32,
}

/// The last GUID that a thread saw, and its process.
type LastGuid = Option<(Vec<u8>, u32)>;

impl<'a> RowProcess<'a> {
    fn new(table: &Table, location: &Location, keys: &'a ProcessKeys) -> Self {
        Self { keys, guid: table.column(&["guid"]), of_file: keys.index(&location.key()) }
    }

    #[inline(always)]
    fn of(&self, row: &Row, last: &mut LastGuid) -> u32 {
        let Some(column) = self.guid else { return self.of_file };
        match (row.bytes(column), &last) {
            (guid, Some((known, process))) if guid == known => *process,
            (guid, _) => {
                let process = self.keys.index(&String::from_utf8_lossy(guid).to_lowercase());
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
