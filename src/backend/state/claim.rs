//! Takes the state of a target for a run, gives it up at the end, and removes those that no run
//! will use again.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;

use super::lane::{self, About, Keeps, Lane};
use super::{Cache, State, recover};
use crate::backend::local::fault;
use crate::backend::{Backend, Backends, Fetched, Progress, Say, Shared, blocking};
use crate::machine;
use crate::outcome::Fault;
use crate::suite::Job;
use crate::text;

/// So that a candidate image can be tried without losing the state of the usual one.
const IMAGES_KEPT: usize = 2;
/// In a name, it takes the place of the toolchain's digest.
const COLD: &str = "cold";

/// A state that `is_spare` is empty, and is not the target's own.
pub async fn claim(
    shared: &Shared,
    backends: &Backends,
    setup: &Job,
    fetched: &Fetched,
    is_spare: bool,
    say: Say<'_>,
) -> Result<Arc<State>, Fault> {
    let Shared { site, storage, .. } = shared;
    let backend: &dyn Backend = &*backends.of(setup);
    let work = &setup.work;
    let is_cold = is_spare || site.no_cache || storage.why_temporary.is_some();
    let of_target = format!("probegate-state-{}-", storage.digest(site, setup.id.target()));
    // Another user could not write the files that one left.
    let selector = (backend.runtime(), &fetched.toolchain, &work.container.user);
    let selector = text::sha256(format!("{selector:?}"));
    let name = format!("{of_target}{}", if is_cold { COLD } else { &selector[..8] });
    // A second attempt at the target's set-up finds it open.
    let is_open = |state: &&Arc<State>| !is_spare && state.name.as_ref() == Some(&name);
    if let Some(state) = shared.states.borrow().iter().find(is_open) {
        return Ok(state.clone());
    }

    let mut from = 0;
    let lane = loop {
        let (lane, number) = Lane::claim_next(&storage.home, &name, from).map_err(fault)?;
        from = number + 1;
        if !recover::is_needed(&lane.folder) {
            break lane;
        }
        // `clean` stops a dead run's steps, and reports a state that cannot be recovered.
        if !recover::has_running_step(&lane, backends).await
            && let Ok(kept) = recover::recover(&lane, backends, None).await
        {
            kept.iter().for_each(|folder| say(Progress::Notice(kept_notice(folder))));
            break lane;
        }
    };
    let is_new = About::read(&lane.folder).is_none();
    let keeps = match (is_cold, work.caches.is_empty() && work.prepare.is_none()) {
        (true, _) => Keeps::Nothing,
        (false, true) => Keeps::Source,
        (false, false) => Keeps::Builds,
    };
    let about = About {
        suite: site.identity.path.display().to_string(),
        machine: machine::identity(),
        target: Some(setup.id.target().into()),
        runtime: backend.runtime(),
        image: fetched.image.as_ref().map(|image| image.id.clone()),
        keeps,
    };
    let caches = Cache::all_of(work, &lane.folder, backends.of(setup).starts_images());
    let has_secrets = !shared.secrets.is_empty();
    let open =
        move || State::open(lane, Some(name).filter(|_| !is_spare), about, caches, has_secrets);
    let state = Arc::new(blocking(open).await?.map_err(fault)?);
    shared.states.borrow_mut().push(state.clone());
    if is_new && !is_cold {
        make_room(&storage.home, &of_target, backends).await;
    }
    Ok(state)
}

pub fn kept_notice(folder: &Path) -> String {
    format!("what a shell could not put in your checkout is in {}", folder.display())
}

/// Removes the states of the target's older images, and those that no run can use.
async fn make_room(home: &Path, of_target: &str, backends: &Backends) {
    let mut folders = lane::all_in(home);
    folders.sort_by_cached_key(|folder| lane::unused_for(folder));
    let image_of = |folder: &PathBuf| {
        let (image, _) = folder.file_name()?.to_str()?.strip_prefix(of_target)?.split_once('-')?;
        if image == COLD { None } else { Some(image.to_owned()) }
    };
    let images: IndexSet<_> = folders.iter().filter_map(image_of).collect();
    for folder in &folders {
        let age = image_of(folder).and_then(|image| images.get_index_of(&image));
        let is_unwanted = || {
            age.is_some_and(|age| age >= IMAGES_KEPT)
                || About::read(folder).is_some_and(|about| about.is_unusable(folder, false))
        };
        // `clean` sees to one whose run died, and reports what cannot be removed.
        if is_unwanted()
            && let Ok(Some(lane)) = Lane::claim(folder)
            && is_unwanted()
            && !recover::is_needed(&lane.folder)
        {
            let _ = remove(lane, backends).await;
        }
    }
}

/// Removes the states and the copies of the source whose identity's path is at or beneath `path`.
pub async fn remove_all_of(path: &Path, backends: &Backends) -> Result<(), Fault> {
    for folder in lane::all_in(&crate::source::cache_home()) {
        if About::read(&folder).is_some_and(|about| Path::new(&about.suite).starts_with(path))
            && let Some(lane) = Lane::claim(&folder).map_err(fault)?
        {
            if recover::is_needed(&lane.folder) {
                recover::recover(&lane, backends, None).await?;
            }
            remove(lane, backends).await?;
        }
    }
    Ok(())
}

pub async fn remove(lane: Lane, backends: &Backends) -> Result<(), Fault> {
    if let Some(about) = About::read(&lane.folder).filter(|about| about.keeps == Keeps::Builds)
        && let Some(backend) = backends.with_runtime(about.runtime)
    {
        backend.discard_outside(&lane.folder).await?;
    }
    let shown = lane.folder.display().to_string();
    let removed = blocking(move || lane.remove()).await?;
    removed.map_err(|error| Fault::runner(format!("cannot remove {shown}: {error}")))
}

/// Closes all that the run holds, once its containers are gone.
pub async fn close_all(shared: &Shared, backends: &Backends) -> Result<(), Fault> {
    let close = async |state: Arc<State>| {
        if state.has_unfinished_steps() {
            backends.give_back(state.folder(), &state.about).await?;
        }
        let secrets = shared.secrets.clone();
        let keeps_slots = !shared.storage.has_secret;
        let has_time = !shared.cancel.is_cancelled();
        let shown = state.folder().display().to_string();
        let closed = blocking(move || state.close(&secrets, keeps_slots, has_time)).await?;
        closed.map_err(|error| Fault::runner(format!("cannot tidy {shown}: {error}")))
    };
    let closed = futures_util::future::join_all(shared.states.take().into_iter().map(close)).await;
    let storage = shared.storage.clone();
    blocking(move || storage.close()).await?.map_err(fault)?;
    closed.into_iter().collect()
}
