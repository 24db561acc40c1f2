//! What every report of a run must say, whatever its verdicts.

use indexmap::IndexSet;

use crate::plan::Plan;
use crate::store::{GpuTally, Note, NoteKind, Provenance, Run};
use crate::text;

pub fn of_plan(run: &Run, plan: &Plan) -> Vec<Note> {
    let selection = &run.selection;
    let left_out = plan.left_out.len();
    let general = [
        (run.evidence == Provenance::Recorded).then(|| {
            format!(
                "recorded: these are recordings, and nothing ran; that leaves out {}",
                text::count(left_out, "check")
            )
        }),
        (!run.emulated.is_empty()).then(|| {
            format!(
                "emulated: no GPU ran the jobs of {}, so they say nothing of hardware",
                text::list(&run.emulated)
            )
        }),
        (run.evidence == Provenance::Live && left_out > 0).then(|| {
            format!(
                "left out under the emulator: {}",
                text::list(plan.left_out.iter().map(|check| &check.id))
            )
        }),
        run.replay.then(|| {
            "replay: an earlier run's evidence was judged again, and nothing ran".to_owned()
        }),
        selection.partial().map(|how| format!("partial: {how}")),
        (plan.jobs.is_empty() && plan.empty.is_none())
            .then(|| "this shard has no jobs; `merge` gives the verdict".to_owned()),
        (run.sysroot.as_ref()).map(|root| {
            format!(
                "sysroot: GPUs were looked for under {}, not on the machine itself",
                root.display()
            )
        }),
        (selection.other_arch.as_ref())
            .map(|arch| format!("it ran on {arch}, in place of the suite's architecture")),
    ];
    let images =
        selection.images.iter().map(|(target, image)| format!("{target} ran the image {image}"));
    let set = selection.set.iter().map(|(name, value)| format!("--set {name}={value}"));
    let commit = run.git.iter().map(|checkout| format!("commit: {checkout}"));
    let live =
        plan.setups.iter().filter(|_| run.evidence == Provenance::Live && !selection.no_cache);
    let caches = live.filter(|(_, setup)| !setup.work.caches.is_empty()).map(|(target, setup)| {
        let each = setup.work.caches.iter().map(|(name, place)| format!("{name} at {place}"));
        format!(
            "caches: {target} may use what earlier runs left in {}; --no-cache runs without",
            text::list(each)
        )
    });
    let running = plan.jobs.iter().filter(|planned| planned.runs()).map(|planned| &planned.job);
    // Once for all the jobs of a matrix.
    let unproven = running.filter_map(|job| {
        let reason = job.gate()?.unproven.as_ref()?;
        Some(format!(
            "{}/{} is not shown able to fail (`unproven`): {reason}",
            job.id.target(),
            job.declared.name()
        ))
    });
    let unproven: IndexSet<_> = unproven.collect();
    let all = general
        .into_iter()
        .flatten()
        .chain(commit)
        .chain(images)
        .chain(set)
        .chain(caches)
        .chain(unproven)
        .chain(unused_matrix_keys(plan));
    all.map(|text| Note::new(NoteKind::Planning, text)).collect()
}

/// Such jobs are named for values that were never tested.
fn unused_matrix_keys(plan: &Plan) -> IndexSet<String> {
    let mut warnings = IndexSet::new();
    for job in plan.jobs.iter().map(|planned| &planned.job) {
        for key in &job.unused_matrix_keys {
            warnings.insert(format!(
                "warning: {} never uses ${{{{ matrix.{key} }}}}, so it does the same for each value of `{key}`",
                job.declared.name()
            ));
        }
    }
    warnings
}

pub fn of_results(run: &Run) -> Vec<Note> {
    let skipped = run
        .jobs
        .iter()
        .filter_map(|job| Some(format!("skipped: {}: {}", job.id, job.skipped.as_ref()?)));
    let general = [declared_images(run), failures_by_gpu(run), unchecked_for_untraced(run)];
    let all = general.into_iter().flatten().chain(skipped);
    all.map(|text| Note::new(NoteKind::Judging, text)).collect()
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
