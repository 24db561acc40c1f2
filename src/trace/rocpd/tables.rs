//! Reads the tables of rocpd's schema 3 directly. The views join five to nine tables for each
//! row; here what an id stands for is looked up once.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rusqlite::Row;
use rustc_hash::FxHashMap;

use super::calls::{Call, Calls};
use super::database::{Database, Fallible, bytes, number, optional};
use super::views;
use crate::trace::assemble::Reading;
use crate::trace::model::{Agent, Dispatch, Interner, Kernel, Shape, registers};

const DISPATCHES: &str = "rocpd_kernel_dispatch K CROSS JOIN rocpd_event E ON E.id = K.event_id";
const DISPATCH_COLUMNS: &str = "K.pid, K.tid, K.dispatch_id, E.stack_id, K.start, K.\"end\", K.kernel_id, K.agent_id, \
    K.grid_size_x, K.grid_size_y, K.grid_size_z, K.workgroup_size_x, K.workgroup_size_y, K.workgroup_size_z, \
    K.group_segment_size, K.private_segment_size";
const CALLS: &str = "rocpd_region R CROSS JOIN rocpd_event E ON E.id = R.event_id";
const CALL_COLUMNS: &str = "R.pid, R.tid, R.start, R.name_id, E.category_id, E.stack_id, R.id";

const STRING: &str = "SELECT string FROM rocpd_string WHERE id = ?";
const OWNER: &str = "SELECT P.guid, P.pid, T.tid FROM rocpd_info_process P, rocpd_info_thread T WHERE P.id = ? AND T.id = ?";
const KERNEL: &str = "SELECT S.display_name, S.arch_vgpr_count, S.accum_vgpr_count, S.sgpr_count, A.absolute_index, A.name \
    FROM rocpd_info_kernel_symbol S, rocpd_info_agent A WHERE S.id = ? AND A.id = ?";
const RANGE: &str = "SELECT R.\"end\", E.extdata FROM rocpd_region R, rocpd_event E WHERE R.id = ? AND E.id = R.event_id";

/// What each key stands for, or `None` if the database lacks that. The views leave out a row with
/// such a key, and so do we.
struct Known<K, V>(FxHashMap<K, Option<V>>);

impl<K: std::hash::Hash + Eq, V> Known<K, V> {
    fn new() -> Self {
        Self(FxHashMap::default())
    }

    fn get(
        &mut self,
        key: K,
        look_up: impl FnOnce() -> Fallible<Option<V>>,
    ) -> Fallible<Option<&V>> {
        Ok(match self.0.entry(key) {
            Entry::Occupied(known) => known.into_mut().as_ref(),
            Entry::Vacant(unknown) => unknown.insert(look_up()?).as_ref(),
        })
    }
}

/// Two ids of one row.
fn ids(row: &Row, first: usize) -> Fallible<[Option<i64>; 2]> {
    Ok([row.get(first)?, row.get(first + 1)?])
}

/// The process and the thread that a row belongs to.
#[derive(Clone, Copy)]
struct Owner {
    process: u32,
    thread: u32,
}

pub struct Tables<'a> {
    database: &'a Database,
    owners: Known<[Option<i64>; 2], Owner>,
}

impl<'a> Tables<'a> {
    /// `None` for any other schema, and for a merge of databases, in which ids repeat.
    pub fn of(database: &'a Database) -> Option<Self> {
        let version = database.schema_version()?;
        let guids = "SELECT COUNT(DISTINCT guid) FROM rocpd_info_process";
        let guids: i64 = database.connection.query_row(guids, [], |row| row.get(0)).ok()?;
        let scans = [
            format!("SELECT {DISPATCH_COLUMNS} FROM {DISPATCHES}"),
            format!("SELECT {CALL_COLUMNS} FROM {CALLS}"),
        ];
        let mut queries = scans.iter().map(String::as_str).chain([STRING, OWNER, KERNEL, RANGE]);
        let has_columns = queries.all(|query| database.connection.prepare(query).is_ok());
        let is_schema_3 = version == "3" || version.starts_with("3.");
        let is_known = is_schema_3 && guids == 1 && has_columns && views::has_registers(database);
        if !is_known {
            return None;
        }
        Some(Self { database, owners: Known::new() })
    }

    /// For a row whose first two columns are the ids of its process and its thread.
    fn owner(&mut self, row: &Row, reading: &mut Reading) -> Fallible<Option<Owner>> {
        let ids = ids(row, 0)?;
        let read = |found: &Row| {
            let process = reading.process_of(bytes(found, 0)?, found.get(1)?);
            Ok(Owner { process, thread: found.get(2)? })
        };
        Ok(self.owners.get(ids, || self.database.first(OWNER, ids, read))?.copied())
    }

    pub fn dispatches(&mut self, reading: &mut Reading) -> Fallible<Vec<Dispatch>> {
        let database = self.database;
        let mut interner = Interner::default();
        let mut kernels = Known::new();
        let mut dispatches = Vec::new();
        database.each(DISPATCHES, DISPATCH_COLUMNS, |row| {
            let axes =
                |x| Fallible::Ok(Some([number(row, x)?, number(row, x + 1)?, number(row, x + 2)?]));
            let ids = ids(row, 6)?;
            let launched = Shape {
                items: axes(8)?,
                workgroup: axes(11)?,
                lds: row.get(14)?,
                scratch: row.get(15)?,
                ..Shape::default()
            };
            let read = |found: &Row| {
                let shape = Shape {
                    vgpr: registers(optional(found, 1)?),
                    accum_vgpr: registers(optional(found, 2)?),
                    sgpr: registers(optional(found, 3)?),
                    ..launched
                };
                let gpu = Some(Agent {
                    node: number(found, 4)?,
                    arch: interner.string(bytes(found, 5)?),
                });
                Ok(Arc::new(Kernel {
                    name: interner.string(bytes(found, 0)?),
                    id: number(row, 6)?,
                    gpu,
                    shape,
                }))
            };
            let kernel = kernels.get((ids, launched), || database.first(KERNEL, ids, read))?;
            let owner = self.owner(row, reading)?;
            if let Some(kernel) = kernel
                && let Some(Owner { process, thread }) = owner
            {
                dispatches.push(Dispatch {
                    kernel: kernel.clone(),
                    id: number(row, 2)?,
                    correlation: optional(row, 3)?.unwrap_or(0),
                    start: number(row, 4)?,
                    end: number(row, 5)?,
                    launch: 0,
                    process,
                    thread,
                });
            }
            Ok(())
        })?;
        Ok(dispatches)
    }

    pub fn calls(&mut self, calls: &mut Calls, reading: &mut Reading) -> Fallible<()> {
        let database = self.database;
        let mut names = Known::new();
        let string =
            |id: Option<i64>| database.first(STRING, [id], |found| Ok(bytes(found, 0)?.to_vec()));
        database.each(CALLS, CALL_COLUMNS, |row| {
            let ids @ [name, category] = ids(row, 3)?;
            let texts = names.get(ids, || Ok(string(name)?.zip(string(category)?)))?;
            let Some(Owner { process, thread }) = self.owner(row, reading)? else { return Ok(()) };
            let Some((name, category)) = texts else { return Ok(()) };
            let correlation = optional(row, 5)?.unwrap_or(0);
            let start = number(row, 2)?;
            let rest = || {
                let read = |found: &Row| Ok((number(found, 0)?, bytes(found, 1)?.to_vec()));
                let range = database.first(RANGE, [row.get::<_, i64>(6)?], read)?;
                Ok(range.ok_or("a range cannot be found by its id")?)
            };
            calls.add(Call { category, name, process, thread, correlation, start }, rest, reading)
        })
    }
}
