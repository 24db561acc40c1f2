//! Handles what is particular to `--runtime host`, where the user says that this machine is a
//! target's image. It names the image, and refuses or warns of the settings that only a container
//! could apply.

use std::sync::LazyLock;

use regex::Regex;

use crate::backend::Refusal;
use crate::store::Image;
use crate::suite::{CachePlace, EnvValue, Job, Map, Origin, WORKSPACE, Work};
use crate::text;
use crate::warning::Warning;

/// `None` for a `host` target.
pub fn declared_image(setup: &Job) -> Option<Image> {
    match &setup.work.origin {
        Origin::Host => None,
        Origin::Image(name) => Some(Image::declared(name)),
        Origin::Build(_) => Some(Image::declared(&format!("the build of {}", setup.id.target()))),
    }
}

/// A job would find other files here than it does in a container.
pub fn refusal(work: &Work) -> Option<Refusal> {
    if let Some(place) = work.container.mounted_in_workspace().first() {
        let problem = format!(
            "with --runtime host, nothing can be mounted at {WORKSPACE}/{}; mount it outside {WORKSPACE}, here and in the pod",
            place.display()
        );
        return Some(Refusal::new(&["container", "mounts"], problem));
    }
    let problem = format!(
        "with --runtime host, the source is not at {WORKSPACE}; write a path from the top of the source, or use $PWD in a script"
    );
    let in_env = |env: &Map<EnvValue>| {
        let is_named =
            |value: &EnvValue| matches!(value, EnvValue::Text(text) if names_workspace(text));
        env.iter().find(|(_, value)| is_named(value)).map(|(name, _)| name.clone())
    };
    let in_command = |words: &[String]| words.iter().any(|word| names_workspace(word));
    if let Some(name) = in_env(&work.env) {
        Some(Refusal::new(&["env", &name], problem))
    } else if in_command(&work.wrap) {
        Some(Refusal::new(&["wrap"], problem))
    } else if in_command(&work.run) {
        Some(Refusal::new(&["run"], problem))
    } else {
        let prepare = work.prepare.as_ref()?;
        let is_named = in_command(&prepare.run) || in_env(&prepare.env).is_some();
        if is_named { Some(Refusal::new(&["prepare"], problem)) } else { None }
    }
}

/// Whether the text has an absolute path in a container's workspace, as `-I/workspace/src` has.
fn names_workspace(text: &str) -> bool {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r#"(^|[\s=:;,"'(<>]|(^|\s)-[A-Za-z]){WORKSPACE}($|[^\w.-])"#)).unwrap()
    });
    PATH.is_match(text)
}

/// Names the settings that only whatever started this machine can apply.
pub fn warning(work: &Work) -> Option<Warning> {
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
    Some(Warning::NotAppliedInPod { keys: text::list(keys) })
}
