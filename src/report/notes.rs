//! Words the notes that every report of a run shows, whatever its verdicts. The ledger in `execute`
//! asks for those that follow from the plan, and later for those that follow from the results.

use indexmap::IndexSet;

use crate::plan::Plan;
use crate::store::{GpuTally, Note, NoteKind, Provenance, Run};
use crate::text;

pub fn of_plan(run: &Run, plan: &Plan) -> Vec<Note> {
    let selection = &run.selection;
    let mut notes = Vec::new();
    if run.evidence == Provenance::Recorded {
        notes.push(format!(
            "recorded: these are recordings, and nothing ran; that leaves out {}",
            text::count(plan.left_out.len(), "check")
        ));
    }
    if !run.emulated.is_empty() {
        notes.push(format!(
            "emulated: no GPU ran the jobs of {}, so they say nothing of hardware",
            text::list(&run.emulated)
        ));
    }
    if run.evidence == Provenance::Live && !plan.left_out.is_empty() {
        notes.push(format!(
            "left out under the emulator: {}",
            text::list(plan.left_out.iter().map(|check| &check.id))
        ));
    }
    if run.replay {
        notes.push("replay: an earlier run's evidence was judged again, and nothing ran".into());
    }
    if let Some(how) = selection.partial() {
        notes.push(format!("partial: {how}"));
    }
    if plan.jobs.is_empty() && plan.empty.is_none() {
        notes.push("this shard has no jobs; `merge` gives the verdict".into());
    }
    if let Some(root) = &run.sysroot {
        notes.push(format!(
            "sysroot: GPUs were looked for under {}, not on the machine itself",
            root.display()
        ));
    }
    if let Some(arch) = &selection.other_arch {
        notes.push(format!("it ran on {arch}, in place of the suite's architecture"));
    }
    if let Some(checkout) = &run.git {
        notes.push(format!("commit: {checkout}"));
    }
    for (target, image) in &selection.images {
        notes.push(format!("{target} ran the image {image}"));
    }
    for (name, value) in &selection.set {
        notes.push(format!("--set {name}={value}"));
    }
    if run.evidence == Provenance::Live && !selection.no_cache {
        notes.extend(caches_in_use(plan));
    }
    notes.extend(unproven_gates(plan));

    notes.into_iter().map(|text| Note::new(NoteKind::Planning, text)).collect()
}

fn caches_in_use(plan: &Plan) -> Vec<String> {
    let mut notes = Vec::new();
    for (target, setup) in plan.setups.iter().filter(|(_, setup)| !setup.work.caches.is_empty()) {
        let each = setup.work.caches.iter().map(|(name, place)| format!("{name} at {place}"));
        notes.push(format!(
            "caches: {target} may use what earlier runs left in {}; --no-cache runs without",
            text::list(each)
        ));
    }
    notes
}

/// All the jobs of a matrix share one note.
fn unproven_gates(plan: &Plan) -> IndexSet<String> {
    let running = plan.jobs.iter().filter(|planned| planned.runs()).map(|planned| &planned.job);
    let notes = running.filter_map(|job| {
        let reason = job.gate()?.unproven.as_ref()?;
        Some(format!(
            "{}/{} is not shown able to fail (`unproven`): {reason}",
            job.id.target(),
            job.declared.name()
        ))
    });
    notes.collect()
}

pub fn of_results(run: &Run) -> Vec<Note> {
    let skipped = run
        .jobs
        .iter()
        .filter_map(|job| Some(format!("skipped: {}: {}", job.id, job.skipped.as_ref()?)));
    let general = [declared_images(run), failures_by_gpu(run), unchecked_for_untraced(run)];
    let all = general.into_iter().flatten().chain(hip_libraries(run)).chain(skipped);
    all.map(|text| Note::new(NoteKind::Judging, text)).collect()
}

fn hip_libraries(run: &Run) -> IndexSet<String> {
    let each = run.jobs.iter().flat_map(|job| job.hip.iter().map(|it| (job.id.target(), it)));
    let notes = each.map(|(target, library)| {
        let version = library.version.as_deref().unwrap_or("of an unknown version");
        text::line(&format!("{target} loaded HIP {version} from {}", library.path))
    });
    notes.collect()
}

fn declared_images(run: &Run) -> Option<String> {
    let images = run.jobs.iter().filter_map(|job| job.image.as_ref());
    let names: IndexSet<_> = images.filter(|it| it.declared).map(|image| &image.name).collect();
    if names.is_empty() {
        return None;
    }
    Some(format!("declared and not verified, under --runtime host: {}", text::list(names)))
}

/// With one GPU and no withdrawal, the counts would say nothing new.
fn failures_by_gpu(run: &Run) -> Option<String> {
    let tallies = GpuTally::of_jobs(&run.jobs);
    let (failing, others): (Vec<_>, Vec<_>) = tallies.iter().partition(|it| it.failures > 0);
    if failing.first()?.withdrawals == 0 && tallies.len() == 1 {
        return None;
    }
    let describe = |tally: &&GpuTally| {
        let GpuTally { runner, gpu, jobs, failures, withdrawals } = tally;
        let withdrawn = if *withdrawals > 0 { " (withdrawn)" } else { "" };
        format!("{failures} of {} on {runner} {gpu}{withdrawn}", text::count(*jobs, "job"))
    };
    let mut note = format!("failures by GPU: {}", text::list(failing.iter().map(describe)));
    if !others.is_empty() {
        let jobs = text::count(others.iter().map(|tally| tally.jobs).sum(), "job");
        note += &format!("; 0 of {jobs} on {}", text::count(others.len(), "other GPU"));
    }
    Some(note)
}

fn unchecked_for_untraced(run: &Run) -> Option<String> {
    let without: Vec<_> =
        run.jobs.iter().filter(|job| job.roll_call == Some(false)).map(|job| &job.id).collect();
    let which = match without.len() {
        0 => return None,
        1..=3 => text::list(without),
        count => format!("{count} probes"),
    };
    Some(format!(
        "the check for untraced processes did not run for {which}, so a process that left no trace would go unseen"
    ))
}
