//! What changed between two runs, or between two targets.

mod kernels;
mod render;

use std::path::Path;

use anyhow::bail;
use indexmap::IndexMap;
use serde::Serialize;

use crate::check::Evidence;
use crate::id::JobId;
use crate::outcome::{CheckResult, Status};
use crate::plan::Plan;
use crate::store::{Image, Provenance, Stored};
use crate::text;

/// A run, or one target of it.
pub struct Side {
    name: String,
    stored: Stored,
    target: Option<String>,
}

impl Side {
    /// Opens `RUN` or `RUN:TARGET`.
    pub fn open(name: &str) -> anyhow::Result<Self> {
        let (root, target) = match name.rsplit_once(':') {
            Some((root, target)) if !Path::new(name).exists() => (root, Some(target.to_owned())),
            _ => (name, None),
        };
        let side = Self { name: name.into(), stored: Stored::open(Path::new(root))?, target };
        if let Some(target) = side
            .target
            .as_ref()
            .filter(|_| side.checks().values().all(|check| check.job().is_whole_run()))
        {
            let targets = side.stored.run.checks.iter().map(|check| check.job().target());
            bail!("{root} has no target `{target}`; {}", text::suggest(target, targets));
        }
        Ok(side)
    }

    /// A job's id as it is compared: less its target, if only one target is.
    fn key(&self, job: &JobId) -> Option<String> {
        match &self.target {
            Some(target) if !job.is_whole_run() => {
                (job.target() == target).then(|| job.name().into())
            }
            _ => Some(job.to_string()),
        }
    }

    fn checks(&self) -> IndexMap<String, &CheckResult> {
        let keyed = |check| {
            Some((format!("{}/{}", self.key(CheckResult::job(check))?, check.name()), check))
        };
        self.stored.run.checks.iter().filter_map(keyed).collect()
    }

    /// Each probe's kernels, by job.
    fn kernels(&self) -> anyhow::Result<IndexMap<String, kernels::Summary>> {
        let run = &self.stored.run;
        if run.jobs.is_empty() {
            return Ok(IndexMap::new());
        }
        let plan = Plan::new(&self.stored.suite()?, &run.selection, run.evidence)?;
        let probes: IndexMap<_, _> = plan
            .jobs
            .iter()
            .filter(|p| p.job.probe().is_some())
            .map(|p| (&p.job.id, &p.job))
            .collect();
        let summaries = self.stored.jobs().filter_map(|(entry, record, folder)| {
            let (key, evidence) =
                (self.key(&entry.id)?, Evidence::new(probes.get(&entry.id)?, record, &folder));
            Some((key.to_owned(), kernels::Summary::of(evidence.any_trace().ok()?)))
        });
        Ok(summaries.collect())
    }

    /// The image that each of its targets ran.
    fn images(&self) -> IndexMap<String, Image> {
        let ours = self.stored.jobs().filter(|(entry, ..)| self.key(&entry.id).is_some());
        ours.filter_map(|(entry, record, _)| {
            Some((entry.id.target().to_owned(), record.image.clone()?))
        })
        .collect()
    }

    fn caveat(&self) -> Option<String> {
        let run = &self.stored.run;
        let recorded = (run.evidence == Provenance::Recorded).then(|| "recorded".to_owned());
        let marks = text::list(
            recorded
                .into_iter()
                .chain(run.selection.partial().map(|how| format!("partial ({how})"))),
        );
        (!marks.is_empty()).then(|| format!("{} is {marks}", self.name))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Change {
    Worse,
    Skipped,
    Vanished,
    Better,
    Appeared,
}

#[derive(Serialize)]
struct CheckChange {
    id: String,
    change: Change,
    before: Option<Status>,
    after: Option<Status>,
    message: String,
}

#[derive(Serialize)]
pub struct Comparison {
    schema: u32,
    a: String,
    b: String,
    /// A check got worse, became skipped or vanished.
    pub regressed: bool,
    notes: Vec<String>,
    /// By target.
    images_a: IndexMap<String, Image>,
    images_b: IndexMap<String, Image>,
    unchanged: usize,
    checks: Vec<CheckChange>,
    kernels: Vec<kernels::KernelChange>,
}

fn change(before: Option<Status>, after: Option<Status>) -> Option<Change> {
    // A failure and an error are equally red.
    let rank = |status: Status| status.min(Status::Error);
    match (before, after) {
        (Some(_), None) => Some(Change::Vanished),
        (None, Some(after)) if after.is_red() => Some(Change::Worse),
        (None, _) => Some(Change::Appeared),
        (Some(before), Some(after)) if rank(before) == rank(after) => None,
        (_, Some(Status::Skip)) => Some(Change::Skipped),
        (Some(before), Some(after)) => {
            Some(if rank(after) > rank(before) { Change::Worse } else { Change::Better })
        }
    }
}

pub fn compare(a: &Side, b: &Side) -> anyhow::Result<Comparison> {
    if a.target.is_some() != b.target.is_some() {
        bail!("compare two runs, or two targets; write both sides as RUN, or both as RUN:TARGET");
    }
    let (before, after) = (a.checks(), b.checks());
    let ids: Vec<_> =
        before.keys().chain(after.keys().filter(|id| !before.contains_key(*id))).collect();
    let changes = ids.iter().filter_map(|&id| {
        let (before, after) = (before.get(id), after.get(id));
        let is_of_run = after.or(before)?.job().is_whole_run();
        let message =
            after.or(before)?.verdict.message.lines().next().unwrap_or_default().to_owned();
        let [before, after] = [before, after].map(|check| check.map(|check| check.verdict.status));
        // A check on the run itself exists only while it is red.
        let change = match change(before, after)? {
            Change::Vanished if is_of_run => Change::Better,
            change => change,
        };
        Some(CheckChange { id: id.to_owned(), change, before, after, message })
    });
    let mut checks: Vec<_> = changes.collect();
    checks.sort_by_key(|check| check.change);
    let (then, now) = (a.kernels()?, b.kernels()?);
    let kernels =
        then.iter().filter_map(|(job, before)| Some(kernels::changes(job, before, now.get(job)?)));
    Ok(Comparison {
        schema: 1,
        a: a.name.clone(),
        b: b.name.clone(),
        regressed: checks.iter().any(|check| check.change <= Change::Vanished),
        notes: [a, b].iter().filter_map(|side| side.caveat()).collect(),
        images_a: a.images(),
        images_b: b.images(),
        unchanged: ids.len() - checks.len(),
        checks,
        kernels: kernels.flatten().collect(),
    })
}
