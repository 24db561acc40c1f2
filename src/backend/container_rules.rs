//! Rules that hold for any step in a container, whichever back end starts it.

use super::{Refusal, Site};
use crate::machine::{Gpu, add_masks};
use crate::plan::Step;
use crate::suite::{CachePlace, EnvValue, Map, WORKSPACE, Work};

/// An image's home folder is not known before it runs.
pub fn refuse_cache_in_container(work: &Work) -> Option<Refusal> {
    let (name, _) = work.caches.iter().find(|(_, place)| matches!(place, CachePlace::Home(_)))?;
    let problem = "in a container, write a cache's place in full, such as /root/.cache/pip";
    Some(Refusal::new(&["caches", name], problem))
}

/// The GPUs whose nodes a step gets where no cgroup hides the others from the driver's list.
///
/// The profiler numbers every GPU in that list, and the runtime only those whose nodes are there.
/// So with some missing, the profiler describes the wrong GPU. A profiled step gets them all, and
/// masks that keep it to its own.
pub fn gpus_to_pass(site: &Site, step: &mut Step, own: &[Gpu]) -> Vec<Gpu> {
    if step.profiler.is_none() || own.is_empty() {
        return own.to_vec();
    }
    add_masks(&mut step.env, &Vec::from_iter(own.iter().map(|gpu| gpu.index)));
    site.machine.gpus().unwrap_or_else(|_| own.to_vec())
}

/// git refuses another user's repository, as a container's copy is once a job changes its user.
pub fn trust_the_repository(site: &Site, env: &mut Map<EnvValue>) {
    if !site.source.with_git {
        return;
    }
    let settings = [
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("GIT_CONFIG_VALUE_0", WORKSPACE),
    ];
    for (name, value) in settings {
        env.entry(name.into()).or_insert(EnvValue::Text(value.into()));
    }
}
