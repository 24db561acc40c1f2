//! Finds the settings of a target that Apptainer cannot apply. A run refuses the ones that would
//! change what jobs test, and warns of the rest. `doctor` reports both.

use indexmap::IndexMap;

use crate::backend::{Exam, Health, Refusal};
use crate::suite::{Container, Job, Origin, Work};
use crate::text;
use crate::warning::Warning;

/// A setting without which the jobs would test something else.
pub fn refusal(work: &Work) -> Option<Refusal> {
    if matches!(work.origin, Origin::Build(_)) {
        return Some(Refusal::new(
            &["build"],
            "Apptainer cannot build a Dockerfile; build the image where Docker runs, push it or \
             `docker save` it, and pass --image TARGET=NAME or --image TARGET=docker-archive:FILE",
        ));
    }
    let container = &work.container;
    if let Some(volume) = container.mounts.iter().find(|mount| mount.is_volume()) {
        let problem = format!(
            "`{}` is a Docker volume, which Apptainer does not have; mount a folder, or declare it under `caches`",
            volume.source
        );
        return Some(Refusal::new(&["container", "mounts"], problem));
    }
    let network = container.network.as_deref().unwrap_or("host");
    if !["host", "none", "bridge", "default"].contains(&network) {
        let problem = format!("Apptainer cannot join the network `{network}`; use host or none");
        return Some(Refusal::new(&["container", "network"], problem));
    }
    None
}

/// The keys under `container` that have no effect.
fn ignored_keys(container: &Container) -> Vec<&'static str> {
    let is_honoured = |key: &&str| match *key {
        "mounts" | "devices" => true,
        "network" => matches!(container.network.as_deref(), Some("host" | "none")),
        "ipc" => matches!(container.ipc.as_deref(), Some("host" | "private")),
        "user" => matches!(container.user.as_deref(), Some("0" | "root" | "0:0")),
        _ => false,
    };
    container.keys_in_use().into_iter().filter(|key| !is_honoured(key)).collect()
}

pub fn warning(container: &Container) -> Option<Warning> {
    let keys = text::list(ignored_keys(container).iter().map(|key| format!("container.{key}")));
    if keys.is_empty() {
        return None;
    }
    Some(Warning::NotAppliedByApptainer { keys })
}

/// Adds `settings.TARGET` for each target that has such a setting.
pub fn examine(jobs: &[&Job], exam: &mut Exam) {
    let targets: IndexMap<_, _> = jobs.iter().map(|job| (job.id.target(), &job.work)).collect();
    for (target, work) in targets {
        let id = format!("settings.{target}");
        if let Some(refusal) = refusal(work) {
            exam.add(&id, Health::Fail, refusal.problem, "");
        } else if let Some(warning) = warning(&work.container) {
            exam.add(&id, Health::Warn, warning, "");
        }
    }
}
