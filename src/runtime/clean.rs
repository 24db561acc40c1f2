//! Removes what dead runs left behind.

use std::os::unix::fs::MetadataExt;

use super::Engine;
use crate::host::Owner;
use crate::outcome::Fault;

/// A run's temporary folder is this, its owner, a dot and some letters.
pub(super) const SCRATCH_PREFIX: &str = ".probegate-";

/// Says what it does with each leftover. With `dry_run` it removes none.
pub async fn clean(dry_run: bool, say: impl Fn(String)) -> Result<(), Fault> {
    let verb = if dry_run { "would remove" } else { "removed" };
    for entry in std::fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let owner = name
            .strip_prefix(SCRATCH_PREFIX)
            .and_then(|rest| Owner::parse(rest.split('.').next()?));
        let is_ours = entry
            .metadata()
            .is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::getuid().as_raw());
        if is_ours && owner.is_some_and(|owner| owner.is_dead() == Some(true)) {
            if !dry_run {
                super::host::stop_orphans(&entry.path());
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
    for container in
        engine.labelled().await?.iter().filter(|container| container.owner.is_our_user())
    {
        let id = container.id.get(..12).unwrap_or(&container.id);
        match container.owner.is_dead().or(container.expired.then_some(true)) {
            Some(true) if dry_run => say(format!("{verb} container {id}")),
            Some(true) => {
                result = result
                    .and(engine.remove(id).await.map(|()| say(format!("{verb} container {id}"))))
            }
            Some(false) => say(format!("kept container {id}: its run is alive")),
            None => say(format!(
                "kept container {id}: its run is on another machine or in another container, and may be alive"
            )),
        }
    }
    result
}
