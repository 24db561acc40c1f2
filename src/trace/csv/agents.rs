//! Reads `agent_info.csv`, which lists the GPUs. `dispatches` looks up each row's GPU in the result.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::table::Table;
use crate::trace::error::TraceError;
use crate::trace::model::Agent;

/// GPUs by `Agent_Id` as it is spelt: `2`, `Agent 2` or `GPU 0`, in lower case.
pub type Agents = FxHashMap<String, Agent>;

struct GpuRow {
    agent: Agent,
    /// Its `Node_Id`, which rows use in place of `Logical_Node_Id` under `--agent-index absolute`.
    absolute_id: u64,
}

pub fn read_agents(table: &mut Table) -> Result<Agents, TraceError> {
    let node = table.require(&["Logical_Node_Id"])?;
    let name = table.require(&["Name"])?;
    let kind = table.require(&["Agent_Type"])?;
    let absolute = table.column(&["node_id"]).unwrap_or(node);
    let mut gpus = table.rows(|(): &mut (), row, gpus| {
        if row.bytes(kind).eq_ignore_ascii_case(b"GPU") {
            let arch = Arc::<str>::from(String::from_utf8_lossy(row.bytes(name)).to_lowercase());
            let agent = Agent { node: row.id(Some(node))?, arch };
            gpus.push(GpuRow { agent, absolute_id: row.id(Some(absolute))? });
        }
        Ok(())
    })?;
    gpus.sort_by_key(|gpu| gpu.agent.node);

    let mut agents = Agents::default();
    let mut add = |id: u64, agent: &Agent| {
        agents.insert(id.to_string(), agent.clone());
        agents.insert(format!("agent {id}"), agent.clone());
    };
    for gpu in &gpus {
        add(gpu.absolute_id, &gpu.agent);
    }
    // Logical ids are the profiler's default, so they replace any absolute id that is the same.
    for gpu in &gpus {
        add(gpu.agent.node, &gpu.agent);
    }
    for (index, gpu) in gpus.into_iter().enumerate() {
        agents.insert(format!("gpu {index}"), gpu.agent);
    }
    Ok(agents)
}
