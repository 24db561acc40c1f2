//! Reads the CSV files of HIP calls and of roctx ranges, which have the same columns. Rows come
//! from `table`, and go to `assemble`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::fields::{LastGuid, RowProcess, unspliced};
use super::row::Row;
use super::table::Table;
use crate::trace::assemble::{Launch, Reading, Wanted};
use crate::trace::error::TraceError;
use crate::trace::launches::is_graph_launch;
use crate::trace::location::Location;
use crate::trace::model::{CallKind, Interner, Range, SuspectCall};

struct Columns<'a> {
    process: RowProcess<'a>,
    pid: Option<usize>,
    thread: Option<usize>,
    correlation: Option<usize>,
    times: [Option<usize>; 2],
}

impl<'a> Columns<'a> {
    fn new(table: &Table, location: &Location, reading: &'a Reading) -> Result<Self, TraceError> {
        let require = |name| table.require(&[name]).map(Some);
        Ok(Self {
            process: RowProcess::new(table, location, &reading.keys),
            pid: table.column(&["process_id"]),
            thread: require("Thread_Id")?,
            correlation: require("Correlation_Id")?,
            times: [require("Start_Timestamp")?, require("End_Timestamp")?],
        })
    }

    /// Host clocks do not run backwards, so such a row has lost digits.
    #[inline(always)]
    fn times(&self, row: &Row) -> Result<(u64, u64), String> {
        match row.times(self.times)? {
            (start, end) if end < start => Err(format!("it ends at {end}, before its start")),
            times => Ok(times),
        }
    }
}

/// In a file that mixes kinds of call, whether this row's kind is not `wanted`.
#[inline(always)]
fn is_other(row: &Row, domain: Option<usize>, wanted: &[u8]) -> bool {
    domain.is_some_and(|column| !row.bytes(column).to_ascii_uppercase().starts_with(wanted))
}

/// `last` holds each process's highest correlation id among its dispatches.
pub fn hip(
    table: &mut Table,
    location: &Location,
    mixed: bool,
    wanted: &Wanted,
    last: &[u64],
    reading: &mut Reading,
) -> Result<(), TraceError> {
    let columns = Columns::new(table, location, reading)?;
    let domain = if mixed { Some(table.require(&["Domain"])?) } else { None };
    let file = Arc::<str>::from(&*location.shown);
    let function = table.column(&["function"]);
    let suspects = Mutex::new(Vec::new());
    let has_calls = AtomicBool::new(!mixed);
    let launches = table.rows(|guid: &mut LastGuid, row, launches| {
        if is_other(row, domain, b"HIP") {
            return Ok(());
        }
        if mixed {
            has_calls.store(true, Ordering::Relaxed);
        }
        let process = columns.process.of(row, guid);
        let correlation = row.id(columns.correlation)?;
        let is_late = correlation > last.get(process as usize).copied().unwrap_or(0);
        let function = function.map_or(&[][..], |column| row.bytes(column));
        if (is_late || is_graph_launch(function))
            && let Some(kind) = CallKind::of(function)
        {
            let start = columns.times(row)?.0;
            let call =
                SuspectCall { kind, file: file.clone(), process, correlation, start, is_late };
            suspects.lock().unwrap_or_else(PoisonError::into_inner).push(call);
        }
        if wanted.has(process, correlation) {
            let pid = row.id(columns.pid)?;
            let thread = row.id(columns.thread)?;
            launches.push(Launch {
                process,
                correlation,
                pid,
                thread,
                start: columns.times(row)?.0,
            });
        } else if let [Some(start), Some(end)] = columns.times
            && row.raw(end).len() < row.raw(start).len()
        {
            // The call launched nothing, so only signs of a cut are worth the time to parse.
            columns.times(row)?;
        }
        Ok(())
    })?;
    let of_file = columns.process.of_file;
    reading.process(of_file).has_hip_trace |= has_calls.into_inner();
    reading.add_launches(launches);
    reading.suspects.extend(suspects.into_inner().unwrap_or_else(PoisonError::into_inner));
    Ok(())
}

struct MarkerRow {
    range: Range,
    domain: Arc<str>,
    pid: u32,
}

pub fn markers(
    table: &mut Table,
    location: &Location,
    mixed: bool,
    reading: &mut Reading,
) -> Result<(), TraceError> {
    let columns = Columns::new(table, location, reading)?;
    let first = table.require(&["Function", "Name"])?;
    let second = table.column(&["name"]).filter(|&column| column != first);
    let domain = table.column(&["domain"]);
    let rows = table.rows(|(interner, guid): &mut (Interner, LastGuid), row, ranges| {
        if is_other(row, domain.filter(|_| mixed), b"MARKER") {
            return Ok(());
        }
        let message = interner.string(&row.text(first));
        unspliced(&message)?;
        let alias = second.map(|column| interner.string(&row.text(column)));
        let (start, end) = columns.times(row)?;
        let range = Range {
            message,
            alias: alias.filter(|alias| !alias.is_empty()),
            correlation: row.id(columns.correlation)?,
            start,
            end,
            process: columns.process.of(row, guid),
            thread: row.id(columns.thread)?,
            repeat: false,
        };
        let domain = interner.string(domain.map_or(&[], |column| row.bytes(column)));
        ranges.push(MarkerRow { range, domain, pid: row.id(columns.pid)? });
        Ok(())
    })?;

    for MarkerRow { range, domain, pid } in rows {
        reading.add_marker(range, &domain, pid);
    }
    Ok(())
}
