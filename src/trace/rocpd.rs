//! rocpd, the SQLite database that rocprofv3 writes by default from ROCm 7.0.

use std::fmt::Write;
use std::path::Path;

use rusqlite::{Connection, OpenFlags, Row, limits::Limit};
use rustc_hash::FxHashMap;
use tempfile::NamedTempFile;

use super::assemble::{Launch, Reading, Wanted};
use super::error::{DAMAGED, TraceError};
use super::input::{self, MAX_TEXT, Meter};
use super::launches::{CallKind, SuspectCall};
use super::location::Location;
use super::model::{Agent, Counter, Dispatch, Interner, Kernel, Range, Shape, registers};

struct Database {
    connection: Connection,
    _unpacked: Option<NamedTempFile>,
}

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

fn damaged(path: &Path, error: impl std::fmt::Display) -> TraceError {
    TraceError::new(path, format!("{error}: {DAMAGED}"))
}

impl Database {
    fn open(path: &Path) -> Result<Self, TraceError> {
        let (mut bytes, packed) = input::bytes(path, &Meter::default())?;
        let mut unpacked = None;
        if packed {
            let file = NamedTempFile::new().map_err(|error| TraceError::new(path, error))?;
            std::io::copy(&mut bytes, unpacked.insert(file))
                .map_err(|e| TraceError::new(path, e))?;
        }
        let mut journal = path.as_os_str().to_owned();
        journal.push("-wal");
        if std::fs::metadata(journal).is_ok_and(|metadata| metadata.len() > 0) {
            let problem = "rows are still in its -wal file; wait for the program that writes it";
            return Err(TraceError::new(path, problem));
        }
        let file = unpacked.as_ref().map_or(path, NamedTempFile::path);
        let connection = Self::connect(file).map_err(|error| damaged(path, error))?;
        Ok(Self { connection, _unpacked: unpacked })
    }

    fn connect(file: &Path) -> Fallible<Connection> {
        // `immutable` keeps SQLite from making journal or lock files beside the trace.
        let mut uri = String::from("file:");
        for byte in file.canonicalize()?.as_os_str().as_encoded_bytes() {
            write!(uri, "%{byte:02x}")?;
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(uri + "?immutable=1", flags)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_TEXT as i32)?;
        // Views are code. Real ones take a few steps for each byte, so this stops only a loop.
        let mut budget = 200 + file.metadata()?.len() / 500;
        connection.progress_handler(
            50_000,
            Some(move || {
                budget = budget.saturating_sub(1);
                budget == 0
            }),
        )?;
        Ok(connection)
    }

    fn has(&self, view: &str) -> rusqlite::Result<bool> {
        self.connection.prepare("SELECT 1 FROM sqlite_master WHERE name = ?")?.exists([view])
    }

    fn is_empty(&self) -> bool {
        let any = self.connection.prepare("SELECT 1 FROM sqlite_master");
        !any.and_then(|mut any| any.exists([])).unwrap_or(false)
    }

    /// A damaged page can hide rows from a join without any error.
    fn check(&self) -> Fallible<()> {
        let verdict: String =
            self.connection.query_row("PRAGMA quick_check(1)", [], |r| r.get(0))?;
        if verdict == "ok" { Ok(()) } else { Err(verdict.into()) }
    }

    fn each(
        &self,
        view: &str,
        columns: &str,
        mut visit: impl FnMut(&Row) -> Fallible<()>,
    ) -> Fallible<()> {
        let mut number = 0;
        let mut run = || -> Fallible<()> {
            let mut statement =
                self.connection.prepare(&format!("SELECT {columns} FROM {view}"))?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                number += 1;
                visit(row)?;
            }
            Ok(())
        };
        run().map_err(|error| {
            let view = view.split(' ').next().unwrap_or(view);
            format!("at row {number} of `{view}`: {error}").into()
        })
    }
}

/// `None` for a rocpd database, or else what the database is.
pub fn identify(path: &Path) -> Result<Option<&'static str>, TraceError> {
    let database = Database::open(path)?;
    let has = |name| database.has(name).map_err(|error| damaged(path, error));
    if has("kernels")? && has("regions")? {
        Ok(None)
    } else if has("KERN")? || has("OPS")? || has("rocpd_op")? {
        Ok(Some("a database of the older profiler (rocprof v1 or v2, or rpd)"))
    } else if has("compute_dispatch")? || has("compute_kernel")? {
        Ok(Some("a database of rocprof-compute's analysis"))
    } else if !has("rocpd_metadata")? && database.check().is_ok() && !database.is_empty() {
        Ok(Some("an SQLite database that is not rocpd"))
    } else {
        Err(damaged(path, "it lacks rocpd's `kernels` and `regions` views"))
    }
}

pub fn read(
    path: &Path,
    location: &Location,
    meter: &Meter,
    reading: &mut Reading,
) -> Result<(), TraceError> {
    add(&Database::open(path)?, location, reading).map_err(|error| damaged(path, error))?;
    meter.advance(path.metadata().map_or(0, |metadata| metadata.len()));
    Ok(())
}

fn number(row: &Row, column: usize) -> Fallible<u64> {
    Ok(row.get::<_, i64>(column)?.try_into()?)
}

fn optional(row: &Row, column: usize) -> Fallible<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.and_then(|value| value.try_into().ok()))
}

fn bytes<'a>(row: &'a Row, column: usize) -> Fallible<&'a [u8]> {
    Ok(row.get_ref(column)?.as_bytes_or_null()?.unwrap_or_default())
}

/// The process of a row whose first two columns are `guid` and `pid`.
#[derive(Default)]
struct Processes(Option<(Vec<u8>, u32, u32)>);

impl Processes {
    fn of(&mut self, row: &Row, reading: &mut Reading) -> Fallible<u32> {
        let (guid, pid) = (bytes(row, 0)?, row.get(1)?);
        Ok(match &self.0 {
            Some(last) if (&last.0[..], last.1) == (guid, pid) => last.2,
            _ => {
                let owner = reading.keys.index(&String::from_utf8_lossy(guid).to_lowercase());
                self.0.insert((guid.into(), pid, reading.saw_pid(owner, pid))).2
            }
        })
    }
}

fn add(database: &Database, location: &Location, reading: &mut Reading) -> Fallible<()> {
    database.check()?;
    let (mut interner, mut processes) = (Interner::default(), Processes::default());
    let mut agents = FxHashMap::default();
    database.each("rocpd_info_agent", "guid, absolute_index, name", |row| {
        let key = (interner.string(bytes(row, 0)?), number(row, 1)?);
        agents.insert(key, Agent { node: number(row, 1)?, arch: interner.string(bytes(row, 2)?) });
        Ok(())
    })?;

    let has_registers = database.connection.prepare("SELECT vgpr_count FROM kernels").is_ok();
    let columns = format!(
        "guid, pid, tid, name, dispatch_id, stack_id, start, \"end\", kernel_id, agent_abs_index, \
         grid_x, grid_y, grid_z, workgroup_x, workgroup_y, workgroup_z, lds_size, scratch_size, {}",
        if has_registers { "vgpr_count, accum_vgpr_count, sgpr_count" } else { "NULL, NULL, NULL" }
    );
    let mut dispatches = Vec::new();
    database.each("kernels", &columns, |row| {
        let axes =
            |x| Fallible::Ok(Some([number(row, x)?, number(row, x + 1)?, number(row, x + 2)?]));
        let shape = Shape {
            items: axes(10)?,
            workgroup: axes(13)?,
            lds: row.get(16)?,
            scratch: row.get(17)?,
            vgpr: registers(optional(row, 18)?),
            accum_vgpr: registers(optional(row, 19)?),
            sgpr: registers(optional(row, 20)?),
        };
        let gpu = agents.get(&(interner.string(bytes(row, 0)?), number(row, 9)?)).cloned();
        let name = interner.string(bytes(row, 3)?);
        dispatches.push(Dispatch {
            kernel: interner.kernel(Kernel { name, id: number(row, 8)?, gpu, shape }),
            id: number(row, 4)?,
            // `corr_id` is the external id, which is not the one that joins.
            correlation: optional(row, 5)?.unwrap_or(0),
            start: number(row, 6)?,
            end: number(row, 7)?,
            launch: 0,
            process: processes.of(row, reading)?,
            thread: row.get(2)?,
        });
        Ok(())
    })?;
    let wanted =
        Wanted::new(dispatches.len(), dispatches.iter().map(|d| (d.process, d.correlation)));
    reading.add_kernel_trace(location, dispatches);

    let (mut launches, last) = (Vec::new(), reading.last_correlations());
    let file = std::sync::Arc::<str>::from(&*location.shown);
    let columns = "guid, pid, tid, category, stack_id, start, \"end\", name, extdata";
    database.each("regions", columns, |row| {
        let (process, thread) = (processes.of(row, reading)?, row.get(2)?);
        let (correlation, start) = (optional(row, 4)?.unwrap_or(0), number(row, 5)?);
        let category = bytes(row, 3)?;
        if category.starts_with(b"HIP") {
            reading.process(process).has_hip_trace = true;
            let is_late = correlation > last.get(process as usize).copied().unwrap_or(0);
            if let Some(kind) = CallKind::of(bytes(row, 7)?)
                && (is_late || kind == CallKind::GraphLaunch)
            {
                let file = file.clone();
                reading.suspects.push(SuspectCall {
                    kind,
                    file,
                    process,
                    correlation,
                    start,
                    is_late,
                });
            }
            if wanted.has(process, correlation) {
                launches.push(Launch { correlation, start, process, thread, pid: 0 });
            }
        } else if category.starts_with(b"MARKER") {
            let message = message(bytes(row, 8)?)?;
            let message =
                interner.string(message.as_ref().map_or(bytes(row, 7)?, |m| m.as_bytes()));
            let end = number(row, 6)?;
            let range =
                Range { message, correlation, start, end, process, thread, ..Range::default() };
            reading.add_marker(range, &String::from_utf8_lossy(category), 0);
        }
        Ok(())
    })?;
    reading.add_launches(launches);

    if database.has("counters_collection")? {
        let view = "counters_collection GROUP BY guid, pid, dispatch_id, counter_name";
        database.each(view, "guid, pid, dispatch_id, counter_name, SUM(value)", |row| {
            let (process, name) = (processes.of(row, reading)?, interner.string(bytes(row, 3)?));
            let (dispatch, value) = (number(row, 2)?, row.get(4)?);
            reading.trace.counters.push(Counter { name, value, dispatch, process });
            Ok(())
        })?;
    }
    Ok(())
}

/// A range's message. The profiler doubles its apostrophes for SQL, and they stay doubled.
fn message(extdata: &[u8]) -> Fallible<Option<String>> {
    #[derive(serde::Deserialize)]
    struct Extra {
        message: Option<String>,
    }
    if extdata.is_empty() {
        return Ok(None);
    }
    Ok(serde_json::from_slice::<Extra>(extdata)?.message.map(|message| message.replace("''", "'")))
}
