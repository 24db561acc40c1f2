//! Reads rocpd, the SQLite database that rocprofv3 writes by default from ROCm 7.0. It uses
//! `tables`, which is fast, for the schema that we know, and `views` for any other. Rows go to
//! `assemble`.

mod calls;
mod database;
mod tables;
mod views;

use std::path::Path;

use calls::Calls;
use database::{Database, Fallible};
use tables::Tables;

use super::assemble::Reading;
use super::error::TraceError;
use super::input::Meter;
use super::location::Location;

/// `None` for a rocpd database, or else what the database is.
pub fn identify(path: &Path) -> Result<Option<&'static str>, TraceError> {
    let database = Database::open(path)?;
    let has = |name| database.has(name).map_err(|error| TraceError::damaged(path, error));
    if has("kernels")? && has("regions")? {
        Ok(None)
    } else if has("KERN")? || has("OPS")? || has("rocpd_op")? {
        Ok(Some("a database of the older profiler (rocprof v1 or v2, or rpd)"))
    } else if has("compute_dispatch")? || has("compute_kernel")? {
        Ok(Some("a database of rocprof-compute's analysis"))
    } else if !has("rocpd_metadata")? && database.check().is_ok() && !database.is_empty() {
        Ok(Some("an SQLite database that is not rocpd"))
    } else {
        Err(database.unreadable(path, "it lacks rocpd's `kernels` and `regions` views"))
    }
}

pub fn read(
    path: &Path,
    location: &Location,
    meter: &Meter,
    reading: &mut Reading,
) -> Result<(), TraceError> {
    let database = Database::open(path)?;
    database
        .while_checking(|| add(&database, location, reading))
        .map_err(|error| database.unreadable(path, error))?;
    meter.advance(path.metadata().map_or(0, |metadata| metadata.len()));
    Ok(())
}

fn add(database: &Database, location: &Location, reading: &mut Reading) -> Fallible<()> {
    let mut tables = Tables::of(database);
    let dispatches = match &mut tables {
        Some(tables) => tables.dispatches(reading)?,
        None => views::dispatches(database, reading)?,
    };
    let mut calls = Calls::after(dispatches, location, reading);
    match &mut tables {
        Some(tables) => tables.calls(&mut calls, reading)?,
        None => views::calls(database, &mut calls, reading)?,
    }
    calls.finish(reading);
    views::counters(database, reading)
}
