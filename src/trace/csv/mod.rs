//! Reads the CSV files of rocprofv3 from ROCm 6.2 to 7.x, and those of `rocpd2csv` and
//! rocprof-compute. `table` and `row` split a file into fields. `agents`, `dispatches` and `calls`
//! each read one kind of file.

mod agents;
mod calls;
mod dispatches;
mod fields;
mod number;
mod row;
mod table;

use std::path::Path;

use rustc_hash::FxHashMap;

use super::assemble::{Reading, Wanted};
use super::error::{TraceError, TraceErrorKind};
use super::input::Meter;
use super::location::TraceFile;
use crate::text::SAVE_AS_UTF8;
use agents::{Agents, read_agents};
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

#[derive(Clone)]
pub struct CsvFile {
    pub file: TraceFile,
    pub kind: Kind,
}

fn no_header(path: &Path) -> TraceError {
    let problem = format!("no rocprofv3 header is here; if you see one, {SAVE_AS_UTF8}");
    TraceError::new(TraceErrorKind::Damaged, path, problem).at_line(1)
}

/// A file's kind. That is `promised` if its name gives one, and otherwise follows from its header.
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

pub fn read(files: &[CsvFile], meter: &Meter, reading: &mut Reading) -> Result<(), TraceError> {
    let mut files: Vec<_> = files.iter().collect();
    files.sort_by_key(|file| file.kind);
    let mut agents: FxHashMap<String, Agents> = FxHashMap::default();
    let mut dispatched = None;
    for CsvFile { file: TraceFile { path, location }, kind } in &files {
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
        // Two kinds of empty file are no damage. A converter, whose files have a GUID, may write one
        // for an empty table. Missing counters are reported by `counter.NAME`.
        if !table.has_rows && table.column(&["guid"]).is_none() && *kind != Kind::Counters {
            reading.trace.header_only.push(location.shown.clone());
        }
        if table.saw_rounded_time() {
            reading.warn_of_rounding(location);
        }
        // A process whose HIP the profiler never hooked still leaves these two.
        let shows_hip = !matches!(kind, Kind::Agents | Kind::Markers);
        reading.saw_file_of(location.pid(), table.has_rows && shows_hip);
        if *kind == Kind::Markers {
            let process = reading.keys.index(&location.key());
            let is_paused = reading.process(process).paused;
            reading.saw_file_of(location.pid(), is_paused);
        }
    }
    // If every file lacks its last line end, an editor removed them, and no file was cut.
    if files.len() > 2 && reading.trace.unterminated.len() == files.len() {
        reading.trace.unterminated.clear();
    }
    Ok(())
}
