//! Rules that hold for any step in a container, whichever back end starts it.

use super::{Refusal, Site};
use crate::suite::{CachePlace, EnvValue, Map, WORKSPACE, Work};

/// An image's home folder is not known before it runs.
pub fn refuse_cache_in_container(work: &Work) -> Option<Refusal> {
    let (name, _) = work.caches.iter().find(|(_, place)| matches!(place, CachePlace::Home(_)))?;
    let problem = "in a container, write a cache's place in full, such as /root/.cache/pip";
    Some(Refusal::new(&["caches", name], problem))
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
