//! Decides for `merge` whether shards of one suite and source also ran together, on one image.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::store::{Image, Runtime, Stored};
use crate::suite::is_sif;
use crate::text;
use crate::warning::Warning;

/// Long enough to run one shard again after a weekend's night, and shorter than a week.
const MAX_APART: Duration = Duration::from_secs(3 * 24 * 3600);

pub fn problems(parts: &[Stored]) -> Vec<String> {
    let pulled = differing_images(parts).into_iter().filter(|it| !it.is_built);
    let images = pulled.map(|DifferingImages { target, ids, .. }| {
        format!(
            "the shards ran {target} on different images ({ids}), so no one image passed; pin it by its digest, or pass --pull to every shard"
        )
    });
    other_occasion(parts).into_iter().chain(images).collect()
}

/// Each machine builds an image of its own, from the same source.
pub fn warnings(parts: &[Stored]) -> impl Iterator<Item = Warning> {
    let built = differing_images(parts).into_iter().filter(|it| it.is_built);
    built.map(|DifferingImages { target, ids, .. }| Warning::ShardsBuiltApart { target, ids })
}

fn other_occasion(parts: &[Stored]) -> Option<String> {
    const REMEDY: &str = "run the stale shard again, or remove its folder";
    let all: Vec<_> = parts.iter().map(|it| (it.root.display(), it.run.occasion())).collect();
    let mut with_ids = all.iter().filter_map(|(root, it)| Some((root, it.ci_run.as_ref()?)));
    if let Some((first, id)) = with_ids.next()
        && let Some((other, other_id)) = with_ids.find(|(_, other)| *other != id)
    {
        return Some(format!(
            "{first} and {other} are from different CI runs ({id} and {other_id}); {REMEDY}"
        ));
    }
    if all.iter().all(|(_, it)| it.ci_run.is_some()) {
        return None;
    }
    let (oldest, then) = all.iter().min_by_key(|(_, it)| &it.started)?;
    let (newest, now) = all.iter().max_by_key(|(_, it)| &it.started)?;
    let [then, now] = [then, now].map(|it| &it.started);
    let time = |text| humantime::parse_rfc3339(text).ok();
    let apart = time(now).zip(time(then)).and_then(|(now, then)| now.duration_since(then).ok());
    if apart.is_some_and(|apart| apart <= MAX_APART) {
        return None;
    }
    Some(format!(
        "{oldest} started at {then} and {newest} at {now}, over three days apart; {REMEDY}"
    ))
}

struct DifferingImages {
    target: String,
    ids: String,
    is_built: bool,
}

/// One job's use of an image.
struct Use<'a> {
    image: &'a Image,
    runtime: Runtime,
    is_built: bool,
}

impl Use<'_> {
    /// Each runtime, and each of Docker's image stores, has its own id for one image.
    fn differs_from(&self, other: &Self) -> bool {
        match (&self.image.digest, &other.image.digest) {
            _ if self.image.id == other.image.id => false,
            (Some(ours), Some(theirs)) => ours.rsplit('@').next() != theirs.rsplit('@').next(),
            _ => self.runtime == other.runtime,
        }
    }
}

fn differing_images(parts: &[Stored]) -> Vec<DifferingImages> {
    let mut by_target: BTreeMap<_, BTreeMap<_, Use>> = BTreeMap::new();
    for stored in parts {
        for (entry, record, _) in stored.jobs() {
            let own = (&entry.id, &record.target.image, &record.inputs.work);
            let baseline = record.baseline.as_ref().map(|it| (&it.id, &it.image, &it.work));
            for (job, image, work) in [own].into_iter().chain(baseline) {
                let Some(image) = image.as_ref().filter(|image| !image.declared) else { continue };
                let runtime = stored.run.selection.runtime;
                // Apptainer builds a file of its own from what it pulls.
                let is_converted =
                    runtime == Runtime::Apptainer && !is_sif(&image.name) && image.digest.is_none();
                let is_built = is_converted || work.origin.get("build").is_some();
                let used = Use { image, runtime, is_built };
                by_target.entry(job.target()).or_default().insert(&image.id, used);
            }
        }
    }
    by_target
        .retain(|_, uses| uses.values().any(|one| uses.values().any(|it| it.differs_from(one))));
    let describe = |(target, uses): (&str, BTreeMap<_, Use>)| DifferingImages {
        target: target.into(),
        ids: text::list(uses.keys()),
        is_built: uses.values().all(|it| it.is_built),
    };
    by_target.into_iter().map(describe).collect()
}
