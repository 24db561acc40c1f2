//! Makes what an earlier release stored look like what this one stores. `digest` and `run_json`
//! call it as they read a run. `suite::stored` does the same for the run's suite.

use serde::Deserialize;
use serde_json::Value;

use super::{Ending, JobFolder, Note, NoteKind, Record, Role, Run, StepRecord, WorkspaceRecord};
use crate::id::Blocker;

/// The results that schemas 1 and 2 had at the top of `job.json`, and not in its steps.
#[derive(Deserialize)]
struct TopLevel {
    ending: Option<Ending>,
    unprofiled: Option<Ending>,
    canaries: Vec<Ending>,
    /// The logs that lack a part.
    capped: Vec<String>,
    #[serde(flatten)]
    workspace: WorkspaceRecord,
}

/// `json` is what `record` was read from.
pub fn record(record: &mut Record, json: &Value, folder: &JobFolder) -> serde_json::Result<()> {
    if record.schema >= 3 {
        return Ok(());
    }
    let top = TopLevel::deserialize(json)?;
    if record.schema == 1 {
        add_steps(record, &top, folder);
        if let Some(fault) = &mut record.fault {
            fault.blocked_by = blocker_in(&fault.message);
        }
    }
    for step in &mut record.steps {
        match step.role {
            Role::Main => step.workspace = top.workspace.clone(),
            Role::Prepare => step.workspace.prepared = top.workspace.prepared,
            _ => {}
        }
    }
    Ok(())
}

fn add_steps(record: &mut Record, top: &TopLevel, folder: &JobFolder) {
    let TopLevel { ending, unprofiled, canaries, capped, .. } = top;
    let main = record.main_role();
    let mut endings = vec![(main, *ending)];
    if unprofiled.is_some() {
        endings.push((Role::Unprofiled, *unprofiled));
    }
    for (number, ending) in (1..).zip(canaries) {
        endings.push((Role::Canary(number), Some(*ending)));
    }
    for (role, ending) in endings {
        let seconds = if role == main { record.seconds } else { 0.0 };
        let mut step = StepRecord { ending, seconds, ..StepRecord::new(role) };
        step.find_files(folder);
        let is_capped = step.files.iter().filter(|(_, name)| capped.contains(name));
        step.partial_logs = is_capped.map(|(&kind, _)| kind).collect();
        record.steps.push(step);
    }
}

/// `json` is what `run` was read from. Schema 1 gave notes and blockers only as text.
pub fn run(run: &mut Run, json: &Value) {
    if run.schema != 1 {
        return;
    }
    const KINDS: [(&str, NoteKind); 4] = [
        ("source: ", NoteKind::Source),
        ("warning: ", NoteKind::Warning),
        ("differs: ", NoteKind::Differs),
        ("merged from ", NoteKind::Merged),
    ];
    let note = |text: &str| {
        let kind = KINDS.iter().find(|(start, _)| text.starts_with(start));
        Note { kind: kind.map_or(NoteKind::Planning, |kind| kind.1), text: text.into() }
    };
    let texts = json["notes"].as_array().into_iter().flatten().filter_map(Value::as_str);
    run.notes_by_kind = texts.map(note).collect();
    run.selection.sets_up_for_all_shards = run.selection.shard.is_some();
    for check in &mut run.checks {
        check.verdict.blocked_by = blocker_in(&check.verdict.message);
    }
}

fn blocker_in(message: &str) -> Option<Blocker> {
    let (blocker, _) = message.strip_prefix("blocked by ")?.split_once(':')?;
    Some(blocker.to_owned().into())
}
