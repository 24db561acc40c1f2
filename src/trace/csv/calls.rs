//! HIP and marker traces, which share a layout.

use std::sync::{Arc, Mutex, PoisonError};

use super::{LastGuid, Owner, Row, Table, unspliced};
use crate::trace::assemble::{Launch, Reading, Wanted};
use crate::trace::discover::Place;
use crate::trace::error::TraceError;
use crate::trace::model::{Interner, Range};
use crate::trace::tail::{Act, LateCall};

struct Columns<'a> {
    owner: Owner<'a>,
    pid: Option<usize>,
    thread: Option<usize>,
    correlation: Option<usize>,
    times: [Option<usize>; 2],
}

impl<'a> Columns<'a> {
    fn new(table: &Table, place: &Place, reading: &'a Reading) -> Result<Self, TraceError> {
        let require = |name| table.require(&[name]).map(Some);
        Ok(Self {
            owner: Owner::new(table, place, &reading.owners),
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

pub fn hip(
    table: &mut Table,
    place: &Place,
    wanted: &Wanted,
    last: &[u64],
    reading: &mut Reading,
) -> Result<(), TraceError> {
    let columns = Columns::new(table, place, reading)?;
    let file = Arc::<str>::from(&*place.shown);
    let (function, late) = (table.column(&["function"]), Mutex::new(Vec::new()));
    let launches = table.rows(|guid: &mut LastGuid, row, launches| {
        let (process, correlation) = (columns.owner.of(row, guid), row.id(columns.correlation)?);
        if correlation > last.get(process as usize).copied().unwrap_or(0)
            && let Some(act) = function.and_then(|column| Act::of(row.bytes(column)))
        {
            let start = columns.times(row)?.0;
            let call = LateCall { act, file: file.clone(), process, correlation, start };
            late.lock().unwrap_or_else(PoisonError::into_inner).push(call);
        }
        if wanted.has(process, correlation) {
            let (pid, thread) = (row.id(columns.pid)?, row.id(columns.thread)?);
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
    let of_file = columns.owner.of_file;
    reading.process(of_file).has_hip_trace = true;
    reading.warn_if_rounded(place, launches.iter().any(|launch| launch.start == 0));
    reading.add_launches(launches);
    reading.late_calls.extend(late.into_inner().unwrap_or_else(PoisonError::into_inner));
    Ok(())
}

pub fn markers(table: &mut Table, place: &Place, reading: &mut Reading) -> Result<(), TraceError> {
    let columns = Columns::new(table, place, reading)?;
    let first = table.require(&["Function", "Name"])?;
    let second = table.column(&["name"]).filter(|&column| column != first);
    let domain = table.column(&["domain"]);
    let rows = table.rows(|(interner, guid): &mut (Interner, LastGuid), row, ranges| {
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
            process: columns.owner.of(row, guid),
            thread: row.id(columns.thread)?,
            repeat: false,
        };
        let domain = interner.string(domain.map_or(&[], |column| row.bytes(column)));
        ranges.push((range, domain, row.id(columns.pid)?));
        Ok(())
    })?;
    reading.warn_if_rounded(place, rows.iter().any(|row| row.0.start == 0));
    for (range, domain, pid) in rows {
        reading.add_marker(range, &domain, pid);
    }
    Ok(())
}
