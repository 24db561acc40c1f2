//! Reads what schema 1 stored in other forms: a job's steps, and the kinds of notes and blockers.

use serde::{Deserialize, Serialize};

use super::{Ending, JobFolder, Note, NoteKind, Record, Role, Run, StepRecord};
use crate::id::Blocker;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepSummary {
    ending: Option<Ending>,
    unprofiled: Option<Ending>,
    canaries: Vec<Ending>,
    /// The logs that lack a part.
    capped: Vec<String>,
}

impl StepSummary {
    pub fn of(record: &Record) -> Self {
        let partial_logs = record.steps.iter().flat_map(|step| {
            step.partial_logs.iter().filter_map(|&kind| step.file(kind).map(str::to_owned))
        });
        Self {
            ending: record.main().and_then(|step| step.ending),
            unprofiled: record.ending(Role::Unprofiled),
            canaries: (1..).map_while(|number| record.ending(Role::Canary(number))).collect(),
            capped: partial_logs.collect(),
        }
    }
}

pub fn upgrade_record(record: &mut Record, folder: &JobFolder) {
    let StepSummary { ending, unprofiled, canaries, capped } = &record.summary;
    let main = if record.id.is_setup() { Role::Inspect } else { Role::Main };
    let endings = [(main, *ending)]
        .into_iter()
        .chain(unprofiled.map(|ending| (Role::Unprofiled, Some(ending))))
        .chain((1..).zip(canaries).map(|(number, ending)| (Role::Canary(number), Some(*ending))));
    for (role, ending) in endings {
        let seconds = if role == main { record.seconds } else { 0.0 };
        let mut step = StepRecord { ending, seconds, ..StepRecord::new(role) };
        step.find_files(folder);
        let is_capped = step.files.iter().filter(|(_, name)| capped.contains(name));
        step.partial_logs = is_capped.map(|(&kind, _)| kind).collect();
        record.steps.push(step);
    }
    if let Some(fault) = &mut record.fault {
        fault.blocked_by = blocker_in(&fault.message);
    }
}

pub fn upgrade_run(run: &mut Run) {
    const KINDS: [(&str, NoteKind); 4] = [
        ("source: ", NoteKind::Source),
        ("warning: ", NoteKind::Warning),
        ("differs: ", NoteKind::Differs),
        ("merged from ", NoteKind::Merged),
    ];
    let note = |text: &String| {
        let kind = KINDS.iter().find(|(start, _)| text.starts_with(start));
        Note { kind: kind.map_or(NoteKind::Planning, |kind| kind.1), text: text.clone() }
    };
    run.notes_by_kind = run.notes.iter().map(note).collect();
    run.selection.sets_up_for_all_shards = run.selection.shard.is_some();
    for check in &mut run.checks {
        check.verdict.blocked_by = blocker_in(&check.verdict.message);
    }
}

fn blocker_in(message: &str) -> Option<Blocker> {
    Some(message.strip_prefix("blocked by ")?.split_once(':')?.0.to_owned().into())
}
