//! Reads the CSV files that list dispatches: kernel traces and counter files. Rows come from
//! `table`, and go to `assemble`.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::agents::Agents;
use super::fields::{LastGuid, RowProcess, times, unspliced};
use super::row::Row;
use super::table::Table;
use crate::trace::assemble::Reading;
use crate::trace::error::TraceError;
use crate::trace::location::Location;
use crate::trace::model::{Counter, Dispatch, Interner, Kernel, Shape, registers};

/// Columns of a wide `pmc_perf.csv` that are not counters, by how they begin.
const NOT_COUNTERS: [&str; 20] = [
    "dispatch_id",
    "gpu_id",
    "queue_id",
    "pid",
    "tid",
    "guid",
    "grid_size",
    "workgroup_size",
    "lds_per",
    "scratch_per",
    "arch_vgpr",
    "accum_vgpr",
    "sgpr",
    "wave_size",
    "kernel_",
    "correlation_id",
    "xcc_index",
    "start_timestamp",
    "end_timestamp",
    "node",
];

struct Columns<'a> {
    agents: &'a Agents,
    process: RowProcess<'a>,
    name: usize,
    id: Option<usize>,
    kernel_id: Option<usize>,
    agent: Option<usize>,
    correlation: Option<usize>,
    thread: Option<usize>,
    times: [Option<usize>; 2],
    items: [Option<usize>; 3],
    workgroup: [Option<usize>; 3],
    /// VGPR, accumulation VGPR, SGPR, LDS and scratch.
    resources: [Option<usize>; 5],
    /// Runs of adjacent columns that together spell out a [`Kernel`].
    identity: Vec<(usize, usize)>,
}

#[derive(Default)]
struct Scratch {
    interner: Interner,
    /// Most rows repeat an earlier row's kernel, which is then found by its bytes, unparsed.
    kernels: FxHashMap<Box<[u8]>, Arc<Kernel>>,
    key: Vec<u8>,
    guid: LastGuid,
}

impl<'a> Columns<'a> {
    fn new(table: &Table, process: RowProcess<'a>, agents: &'a Agents) -> Result<Self, TraceError> {
        let axes = |name: &str| {
            let axis = |axis: &str| table.column(&[&format!("{name}_{axis}")]);
            [axis("x").or(table.column(&[name])), axis("y"), axis("z")]
        };
        let mut columns = Self {
            agents,
            process,
            name: table.require(&["Kernel_Name"])?,
            id: table.column(&["dispatch_id"]),
            kernel_id: table.column(&["kernel_id"]),
            agent: table.column(&["agent_id", "gpu_id"]),
            correlation: table.column(&["correlation_id"]),
            thread: table.column(&["thread_id", "tid"]),
            times: times(table),
            items: axes("grid_size"),
            workgroup: axes("workgroup_size"),
            resources: [
                table.column(&["vgpr_count", "arch_vgpr"]),
                table.column(&["accum_vgpr_count", "accum_vgpr"]),
                table.column(&["sgpr_count", "sgpr"]),
                table.column(&["lds_block_size", "group_segment_size", "lds_per_workgroup"]),
                table.column(&["scratch_size", "private_segment_size", "scratch_per_workitem"]),
            ],
            identity: Vec::new(),
        };
        let own = [Some(columns.name), columns.kernel_id, columns.agent];
        let all = [&own[..], &columns.items, &columns.workgroup, &columns.resources].concat();
        let mut all: Vec<usize> = all.into_iter().flatten().collect();
        all.sort_unstable();
        let runs = all.chunk_by(|a, b| a + 1 == *b);
        columns.identity = runs.map(|run| (run[0], run[run.len() - 1])).collect();
        Ok(columns)
    }

    fn kernel(&self, row: &Row, interner: &mut Interner) -> Result<Arc<Kernel>, String> {
        let axes = |[x, y, z]: [Option<usize>; 3]| -> Result<_, String> {
            let axis = |column: Option<usize>| column.map_or(Ok(Some(1)), |_| row.size(column));
            Ok(match [row.size(x)?, axis(y)?, axis(z)?] {
                [Some(x), Some(y), Some(z)] => Some([x, y, z]),
                _ => None,
            })
        };
        let bytes = |column| -> Result<_, String> {
            Ok(row.size(column)?.and_then(|size| size.try_into().ok()))
        };
        let [vgpr, accum_vgpr, sgpr, lds, scratch] = self.resources;
        let shape = Shape {
            items: axes(self.items)?,
            workgroup: axes(self.workgroup)?,
            vgpr: registers(row.size(vgpr)?),
            accum_vgpr: registers(row.size(accum_vgpr)?),
            sgpr: registers(row.size(sgpr)?),
            lds: bytes(lds)?,
            scratch: bytes(scratch)?,
        };
        let name = interner.string(&row.text(self.name));
        if name.is_empty() {
            return Err(row.bad(self.name, "a kernel's name"));
        }
        unspliced(&name)?;
        let agent = self.agent.map(|at| String::from_utf8_lossy(row.bytes(at)).to_lowercase());
        let gpu = agent.and_then(|agent| self.agents.get(&agent).cloned());
        Ok(interner.kernel(Kernel { name, id: row.id(self.kernel_id)?, gpu, shape }))
    }

    fn dispatch(&self, row: &Row, scratch: &mut Scratch) -> Result<Dispatch, String> {
        scratch.key.clear();
        for &(first, last) in &self.identity {
            scratch.key.extend_from_slice(&row.line[row.spans[first].0..row.spans[last].1]);
            scratch.key.push(b'\n');
        }
        let kernel = match scratch.kernels.get(&scratch.key[..]) {
            Some(kernel) => kernel.clone(),
            None => {
                let kernel = self.kernel(row, &mut scratch.interner)?;
                // Keys hold the long name, so a trace of ever-changing grids must not keep all.
                if scratch.kernels.len() == 8192 {
                    scratch.kernels.clear();
                }
                scratch.kernels.insert(scratch.key[..].into(), kernel.clone());
                kernel
            }
        };
        let (start, end) = row.times(self.times)?;
        Ok(Dispatch {
            kernel,
            id: row.id(self.id)?,
            correlation: row.id(self.correlation)?,
            start,
            end,
            launch: 0,
            process: self.process.of(row, &mut scratch.guid),
            thread: row.id(self.thread)?,
        })
    }
}

pub fn kernels(
    table: &mut Table,
    location: &Location,
    agents: &Agents,
    reading: &mut Reading,
) -> Result<(), TraceError> {
    for name in ["Correlation_Id", "Start_Timestamp", "End_Timestamp"] {
        table.require(&[name])?;
    }
    // Only ROCm 6.2 lacks these two, and it lacks both.
    if table.column(&["dispatch_id", "thread_id"]).is_some() {
        table.require(&["Dispatch_Id"])?;
        table.require(&["Thread_Id"])?;
    }
    let columns = Columns::new(table, RowProcess::new(table, location, &reading.keys), agents)?;
    let rows = table.rows(|scratch, row, rows| {
        rows.push(columns.dispatch(row, scratch)?);
        Ok(())
    })?;
    let process = columns.process.of_file;
    reading.process(process).has_static_lds =
        table.column(&["lds_block_size"]).is_some() && table.column(&["guid"]).is_none();
    reading.add_kernel_trace(location, rows);
    Ok(())
}

enum Entry {
    Dispatch { dispatch: Dispatch, pid: u32 },
    Counter(Counter),
}

pub fn counters(
    table: &mut Table,
    location: &Location,
    agents: &Agents,
    reading: &mut Reading,
) -> Result<(), TraceError> {
    table.require(&["Dispatch_Id"])?;
    let columns = Columns::new(table, RowProcess::new(table, location, &reading.keys), agents)?;
    let pid = table.column(&["process_id", "pid"]);
    // rocprofv3's long layout has a row for each counter. rocprof-compute's wide layout has a column
    // for each, and a `GPU_ID` in place of `Agent_Id`.
    let long = match table.column(&["counter_name", "counter_value", "agent_id"]) {
        Some(_) => Some((table.require(&["Counter_Name"])?, table.require(&["Counter_Value"])?)),
        None => None,
    };
    let is_counter =
        |name: &str| !NOT_COUNTERS.iter().any(|not| name.to_lowercase().starts_with(not));
    let wide: Vec<(usize, Arc<str>)> = (table.header.iter().enumerate())
        .filter(|(_, name)| long.is_none() && is_counter(name))
        .map(|(column, name)| (column, name.as_str().into()))
        .collect();
    let entries = table.rows(|(scratch, last): &mut (Scratch, Option<_>), row, entries| {
        let dispatch = columns.dispatch(row, scratch)?;
        let process = dispatch.process;
        let id = dispatch.id;
        if last.replace((process, id)) != Some((process, id)) {
            entries.push(Entry::Dispatch { dispatch, pid: row.id(pid)? });
        }
        let mut add = |name, value| {
            entries.push(Entry::Counter(Counter { name, value, dispatch: id, process }));
        };
        if let Some((name, value)) = long {
            let value = row.float(value)?.ok_or_else(|| row.bad(value, "a number"))?;
            add(scratch.interner.string(row.bytes(name)), value);
        }
        for (column, name) in &wide {
            if let Some(value) = row.float(*column)? {
                add(name.clone(), value);
            }
        }
        Ok(())
    })?;

    for entry in entries {
        match entry {
            Entry::Counter(counter) => reading.trace.counters.push(counter),
            Entry::Dispatch { dispatch, pid } => {
                reading.saw_pid(dispatch.process, pid);
                reading.add_counted(location, dispatch);
            }
        }
    }

    Ok(())
}
