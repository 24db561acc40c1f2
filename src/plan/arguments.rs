//! Applies `run -- ARGS`, which adds words to one job's command, and `run --env`, which sets variables
//! for the selected jobs. Either may leave a job only some of its work. `selection` calls it.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};

use crate::suite::{EnvValue, Job, Kind};
use crate::text;

/// Adds `arguments` to the one selected job. Its baseline's own job may be selected too.
pub fn add(jobs: &mut [Job], arguments: &[String]) -> anyhow::Result<()> {
    let is_baseline_of =
        |job: &Job, other: &Job| other.baseline.as_ref().is_some_and(|it| it.id == job.id);
    match &*jobs {
        [_] => {}
        [one, other] if is_baseline_of(one, other) || is_baseline_of(other, one) => {}
        _ => bail!(
            "arguments after -- are for one job, and these are selected: {}; name one with --only TARGET/JOB",
            text::list(jobs.iter().map(|job| &job.id))
        ),
    }
    for job in jobs {
        add_to(job, arguments);
    }
    Ok(())
}

fn add_to(job: &mut Job, arguments: &[String]) {
    change(job, &|job| {
        let run = &mut job.work.run;
        // The shell takes the first word after its script for its own name.
        if let Some(script) = text::shell_script(run)
            && script.at + 1 == run.len()
            && uses_arguments(&run[script.at])
        {
            run.push(run[script.shell].clone());
        }
        run.extend_from_slice(arguments);
    });
}

pub fn set_env(job: &mut Job, env: &BTreeMap<String, String>) {
    let values = env.iter().map(|(name, value)| (name.clone(), EnvValue::Text(value.clone())));
    change(job, &|job| job.work.env.extend(values.clone()));
}

/// It also drops the checks that need the job's whole work.
fn change(job: &mut Job, how: &dyn Fn(&mut Job)) {
    how(job);
    job.is_narrowed = true;
    job.work.canaries.clear();
    // The two must do the same work.
    if let Some(Ok(other)) = job.baseline.as_mut().map(|baseline| &mut baseline.job) {
        change(other, how);
    }
    if let Kind::Gate(gate) = &mut job.kind
        && let Some(junit) = &mut gate.expect.junit
    {
        junit.min_passed = None;
        junit.max_skipped = None;
    }
}

fn uses_arguments(script: &str) -> bool {
    ["$@", "$*", "${@", "${*"].iter().any(|spelling| script.contains(spelling))
}

pub fn refuse_ignored_arguments(job: &Job) -> anyhow::Result<()> {
    let run = &job.work.run;
    ensure!(
        text::shell_script(run).is_none_or(|it| uses_arguments(&run[it.at])),
        "{} runs a shell script that would ignore the arguments after --; put \"$@\" in it",
        job.id
    );
    Ok(())
}
