//! Removes what dead runs left behind.

use std::os::unix::fs::MetadataExt;

use super::Engine;
use crate::machine::ProcessId;
use crate::outcome::Fault;
use crate::source::SCRATCH_PREFIX;

/// Removes every cache of this user's, in the engine and on this machine.
pub async fn clean_caches(dry_run: bool, say: impl Fn(String)) -> Result<(), Fault> {
    let verb = if dry_run { "would remove" } else { "removed" };
    for cache in super::process::cache_folder().read_dir().into_iter().flatten().flatten() {
        let path = cache.path();
        if !dry_run {
            let failed =
                |error| Fault::runner(format!("cannot remove {}: {error}", path.display()));
            std::fs::remove_dir_all(&path).map_err(failed)?;
        }
        say(format!("{verb} the cache {}", path.display()));
    }
    if Engine::is_absent() {
        return Ok(());
    }
    let (engine, mut result) = (Engine::connect().await?, Ok(()));
    for name in engine.caches().await? {
        let removed = if dry_run { Ok(()) } else { engine.remove_cache(&name).await };
        result = result.and(removed.map(|()| say(format!("{verb} the cache {name}"))));
    }
    result
}

/// Says what it does with each leftover. With `dry_run` it removes none.
pub async fn clean(dry_run: bool, say: impl Fn(String)) -> Result<(), Fault> {
    let verb = if dry_run { "would remove" } else { "removed" };
    for entry in std::fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let owner = name
            .strip_prefix(SCRATCH_PREFIX)
            .and_then(|rest| ProcessId::parse(rest.split('.').next()?));
        let is_ours = entry
            .metadata()
            .is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::getuid().as_raw());
        if is_ours && owner.is_some_and(|owner| owner.is_dead() == Some(true)) {
            if !dry_run {
                super::process::stop_orphans(&entry.path());
                std::fs::remove_dir_all(entry.path())
                    .map_err(|error| Fault::runner(format!("cannot remove {name}: {error}")))?;
            }
            say(format!("{verb} {}", entry.path().display()));
        }
    }
    if Engine::is_absent() {
        say("there is no Docker engine here, so no containers were looked for".into());
        return Ok(());
    }
    let engine = Engine::connect().await?;
    let mut result = Ok(());
    for thing in engine.labelled().await?.iter().filter(|thing| thing.owner.is_our_user()) {
        match thing.owner.is_dead().or(thing.expired.then_some(true)) {
            Some(true) if dry_run => say(format!("{verb} {thing}")),
            Some(true) => {
                let removed = engine.remove(thing.kind, &thing.id).await;
                result = result.and(removed.map(|()| say(format!("{verb} {thing}"))));
            }
            Some(false) => say(format!("kept {thing}: its run is alive")),
            None => say(format!(
                "kept {thing}: its run is on another machine or in another container, and may be alive"
            )),
        }
    }
    result
}
