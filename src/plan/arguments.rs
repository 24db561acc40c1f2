//! Applies `run --only JOB -- ARGS`, which adds words to one job's command. `selection` calls it.

use anyhow::{bail, ensure};

use crate::suite::{Job, Kind};
use crate::text;

/// Adds `arguments` to the one selected job, and drops the checks that need its whole command.
pub fn add(jobs: &mut [Job], arguments: &[String]) -> anyhow::Result<()> {
    let [job] = jobs else {
        bail!(
            "arguments after -- are for one job, and these are selected: {}; name one with --only TARGET/JOB",
            text::list(jobs.iter().map(|job| &job.id))
        );
    };
    if let [shell, flags, script, rest @ ..] = &job.work.run[..]
        && is_shell_script(shell, flags)
    {
        ensure!(
            script.contains("$@") || script.contains("$*"),
            "{} runs a shell script that would ignore the arguments after --; put \"$@\" in it",
            job.id
        );
        // The shell takes the first word after its script for its own name.
        if rest.is_empty() {
            job.work.run.push(shell.clone());
        }
    }
    job.work.run.extend_from_slice(arguments);
    job.has_extra_arguments = true;
    job.work.canaries.clear();
    // The two must do the same work.
    if let Some(Ok(other)) = job.baseline.as_mut().map(|baseline| &mut baseline.job) {
        add(std::slice::from_mut(other), arguments)?;
    }
    if let Kind::Gate(gate) = &mut job.kind
        && let Some(junit) = &mut gate.expect.junit
    {
        junit.min_passed = None;
        junit.max_skipped = None;
    }
    Ok(())
}

fn is_shell_script(program: &str, flags: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    let has_c = flags.starts_with('-') && !flags.starts_with("--") && flags.contains('c');
    ["sh", "bash", "dash"].contains(&name) && has_c
}
