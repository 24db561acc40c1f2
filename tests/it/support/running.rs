//! Starts a run and waits until its jobs are under way, so that a test can disturb it.

use std::process::Child;

use super::{Project, wait_for};

pub const SLEEPER: &str =
    "probes:\n  p: { run: [sh, -c, 'echo began; exec sleep 600'], env: { CAPTURE: matmul } }\n";

pub fn is_dead(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z"))
}

/// Starts a run into `out`, and waits until each of `jobs` has printed `began`.
pub fn started(project: &Project, out: &str, flags: &str, jobs: &[&str]) -> Child {
    let child = project.spawn(&format!("run --out {out} {flags}"));
    let began = |job: &&str| {
        std::fs::read_to_string(project.dir.join(format!("{out}/t/{job}/stdout.log")))
            .is_ok_and(|log| log.contains("began"))
    };
    wait_for("the jobs to begin", || jobs.iter().all(began));
    child
}
