//! Upgrades what schema 1 stored in another form: a job's steps, and the kinds of notes and
//! blockers. `digest` and `run_json` call it as they read such a run.

use super::summary::Summary;
use super::{JobFolder, Note, NoteKind, Record, Role, Run, StepRecord};
use crate::id::Blocker;

pub fn upgrade_record(record: &mut Record, summary: &Summary, folder: &JobFolder) {
    let Summary { ending, unprofiled, canaries, capped, .. } = summary;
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
    let (blocker, _) = message.strip_prefix("blocked by ")?.split_once(':')?;
    Some(blocker.to_owned().into())
}
