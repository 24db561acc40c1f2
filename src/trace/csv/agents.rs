//! Reads `agent_info.csv`, which lists the GPUs. `dispatches` looks up each row's GPU in the result.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::table::Table;
use crate::trace::error::TraceError;
use crate::trace::model::Agent;

/// GPUs by `Agent_Id` as it is spelt: `2`, `Agent 2` or `GPU 0`, in lower case.
pub type Agents = FxHashMap<String, Agent>;

pub fn read_agents(table: &mut Table) -> Result<Agents, TraceError> {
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
