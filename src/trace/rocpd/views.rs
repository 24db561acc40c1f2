//! Reads any rocpd through the profiler's own views, which change less than its tables do. Where a
//! column has two names here, the second is that of schema 4.

use rusqlite::Row;
use rustc_hash::FxHashMap;

use super::calls::{Call, Calls};
use super::database::{Database, Fallible, bytes, number, optional};
use crate::trace::assemble::Reading;
use crate::trace::model::{Agent, Counter, Dispatch, Interner, Kernel, Shape, registers};

/// Finds the process of a row whose first two columns are `guid` and `pid`.
#[derive(Default)]
struct Processes {
    /// Most rows have the same process as the row before.
    last: Option<LastRow>,
}

struct LastRow {
    guid: Vec<u8>,
    pid: u32,
    process: u32,
}

impl Processes {
    fn of(&mut self, row: &Row, reading: &mut Reading) -> Fallible<u32> {
        let guid = bytes(row, 0)?;
        let pid = row.get(1)?;
        if let Some(last) = &self.last
            && last.guid == guid
            && last.pid == pid
        {
            return Ok(last.process);
        }
        let process = reading.process_of(guid, pid);
        self.last = Some(LastRow { guid: guid.into(), pid, process });
        Ok(process)
    }
}

const VGPR: [&str; 2] = ["vgpr_count", "arch_vgpr_count"];

pub fn has_registers(database: &Database) -> bool {
    database.column("kernels", &VGPR).is_some()
}

pub fn dispatches(database: &Database, reading: &mut Reading) -> Fallible<Vec<Dispatch>> {
    let mut interner = Interner::default();
    let mut processes = Processes::default();
    let mut agents = FxHashMap::default();
    database.each("rocpd_info_agent", "guid, absolute_index, name", |row| {
        let key = (interner.string(bytes(row, 0)?), number(row, 1)?);
        agents.insert(key, Agent { node: number(row, 1)?, arch: interner.string(bytes(row, 2)?) });
        Ok(())
    })?;

    let either = |names: [&'static str; 2]| database.column("kernels", &names).unwrap_or(names[0]);
    let agent = either(["agent_abs_index", "agent_absolute_index"]);
    let lds = either(["lds_size", "lds_block_size"]);
    let register_counts = match database.column("kernels", &VGPR) {
        Some(vgpr) => format!("{vgpr}, accum_vgpr_count, sgpr_count"),
        None => "NULL, NULL, NULL".into(),
    };
    let columns = format!(
        "guid, pid, tid, name, dispatch_id, stack_id, start, \"end\", kernel_id, {agent}, \
         grid_x, grid_y, grid_z, workgroup_x, workgroup_y, workgroup_z, {lds}, scratch_size, \
         {register_counts}"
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
            // `stack_id` is what joins a dispatch to its call. `corr_id` is an external id.
            correlation: optional(row, 5)?.unwrap_or(0),
            start: number(row, 6)?,
            end: number(row, 7)?,
            launch: 0,
            process: processes.of(row, reading)?,
            thread: row.get(2)?,
        });
        Ok(())
    })?;
    Ok(dispatches)
}

pub fn calls(database: &Database, calls: &mut Calls, reading: &mut Reading) -> Fallible<()> {
    let mut processes = Processes::default();
    let columns = "guid, pid, tid, category, stack_id, start, \"end\", name, extdata";
    database.each("regions", columns, |row| {
        let call = Call {
            category: bytes(row, 3)?,
            name: bytes(row, 7)?,
            process: processes.of(row, reading)?,
            thread: row.get(2)?,
            correlation: optional(row, 4)?.unwrap_or(0),
            start: number(row, 5)?,
        };
        calls.add(call, || Ok((number(row, 6)?, bytes(row, 8)?.into())), reading)
    })
}

pub fn counters(database: &Database, reading: &mut Reading) -> Fallible<()> {
    let mut interner = Interner::default();
    let mut processes = Processes::default();
    if database.has("counters_collection")? {
        let view = "counters_collection GROUP BY guid, pid, dispatch_id, counter_name";
        database.each(view, "guid, pid, dispatch_id, counter_name, SUM(value)", |row| {
            let process = processes.of(row, reading)?;
            let name = interner.string(bytes(row, 3)?);
            let dispatch = number(row, 2)?;
            let value = row.get(4)?;
            reading.trace.counters.push(Counter { name, value, dispatch, process });
            Ok(())
        })?;
    }
    Ok(())
}
