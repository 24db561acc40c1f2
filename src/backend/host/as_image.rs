//! Handles what is particular to `--runtime host`, where the user says that this machine is a
//! target's image. It names the image, and refuses or warns of the settings that only a container
//! could apply.

use crate::backend::Refusal;
use crate::store::Image;
use crate::suite::{CachePlace, Job, Origin, WORKSPACE, Work};
use crate::text;

/// `None` for a `host` target.
pub fn declared_image(setup: &Job) -> Option<Image> {
    match &setup.work.origin {
        Origin::Host => None,
        Origin::Image(name) => Some(Image::declared(name)),
        Origin::Build(_) => Some(Image::declared(&format!("the build of {}", setup.id.target()))),
    }
}

/// A job would find other files there than it does in a container.
pub fn refusal(work: &Work) -> Option<Refusal> {
    let place = work.container.mounted_in_workspace().into_iter().next()?;
    let problem = format!(
        "with --runtime host, nothing can be mounted at {WORKSPACE}/{}; mount it outside {WORKSPACE}, here and in the pod",
        place.display()
    );
    Some(Refusal::new(&["container", "mounts"], problem))
}

/// Names the settings that only whatever started this machine can apply.
pub fn warning(work: &Work) -> Option<String> {
    let of_container = work.container.keys_in_use().into_iter();
    let mut keys: Vec<_> = of_container.map(|key| format!("container.{key}")).collect();
    for (name, place) in &work.caches {
        if matches!(place, CachePlace::Elsewhere(_)) {
            keys.push(format!("caches.{name}"));
        }
    }
    if keys.is_empty() {
        return None;
    }
    Some(format!(
        "--runtime host does not apply {}; set the same on the pod or the CI job's container",
        text::list(keys)
    ))
}
