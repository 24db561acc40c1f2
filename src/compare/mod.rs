//! What changed between two runs, or between two targets.

mod kernels;
mod packages;
mod render;
mod times;

use std::path::Path;

use anyhow::bail;
use indexmap::IndexMap;
pub use packages::PackageChange;
use serde::Serialize;

use crate::id::JobId;
use crate::outcome::{CheckResult, Status, exit};
use crate::plan::{measured_entries, read_evidence};
use crate::store::{Image, Provenance, Stored, TargetRecord};
use crate::suite::Slowdown;
use crate::text;

/// A run, or one target of it.
pub struct ComparedRun {
    name: String,
    stored: Stored,
    target: Option<String>,
}

impl ComparedRun {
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
        let summaries = read_evidence(&self.stored, |entry, evidence| {
            let key = evidence.job.probe().and(self.key(&entry.id))?;
            Some((
                key,
                kernels::Summary::of(evidence.any_trace().ok()?, self.is_emulated(&entry.id)),
            ))
        });
        Ok(summaries?.into_iter().collect())
    }

    fn measured(&self) -> anyhow::Result<times::Measured> {
        let entries = measured_entries(&self.stored)?.into_iter();
        Ok(entries.filter_map(|entry| self.key(&entry.id).zip(entry.measurements)).collect())
    }

    fn is_emulated(&self, job: &JobId) -> bool {
        self.stored.run.emulated.contains(job.target())
    }

    /// One fact about each of its targets that has it.
    fn by_target<T>(&self, fact: impl Fn(&TargetRecord) -> Option<T>) -> IndexMap<String, T> {
        let ours = self.stored.jobs().filter(|(entry, ..)| self.key(&entry.id).is_some());
        ours.filter_map(|(entry, record, _)| {
            Some((entry.id.target().into(), fact(&record.target)?))
        })
        .collect()
    }

    fn caveat(&self) -> Option<String> {
        let run = &self.stored.run;
        let recorded = (run.evidence == Provenance::Recorded).then(|| "recorded".to_owned());
        let is_emulated = self.checks().values().any(|check| self.is_emulated(check.job()));
        let emulated = is_emulated.then(|| "emulated".to_owned());
        let marks = text::list(
            recorded
                .into_iter()
                .chain(emulated)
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
    /// A check got worse, became skipped or vanished, or a region is too slow.
    regressed: bool,
    /// As a fraction.
    max_slowdown: Option<f64>,
    /// Why `max_slowdown` could not be checked.
    untimed: Option<String>,
    notes: Vec<String>,
    /// By target.
    images_a: IndexMap<String, Image>,
    images_b: IndexMap<String, Image>,
    rocm_a: IndexMap<String, String>,
    rocm_b: IndexMap<String, String>,
    unchanged: usize,
    checks: Vec<CheckChange>,
    regions: Vec<times::RegionTime>,
    measurements: Vec<times::MeasurementChange>,
    kernels: Vec<kernels::KernelChange>,
    pub packages: Vec<PackageChange>,
}

impl Comparison {
    pub fn exit_code(&self) -> u8 {
        match (self.regressed, &self.untimed) {
            (true, _) => exit::WORKLOAD,
            (false, Some(_)) => exit::UNPROVED,
            (false, None) => exit::OK,
        }
    }
}

/// A check that holds under an emulator says nothing of the same check on hardware.
fn refuse_mixing(a: &ComparedRun, b: &ComparedRun) -> anyhow::Result<()> {
    let after = b.checks();
    for (id, check) in a.checks() {
        let is_emulated = a.is_emulated(check.job());
        if after.get(&id).is_some_and(|other| b.is_emulated(other.job()) != is_emulated) {
            let [emulated, real] = if is_emulated { [a, b] } else { [b, a] }.map(|side| &side.name);
            bail!(
                "{id} is emulated in {emulated} and not in {real}; compare two emulated runs, or two on hardware"
            );
        }
    }
    Ok(())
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

pub fn compare(
    a: &ComparedRun,
    b: &ComparedRun,
    max_slowdown: Option<Slowdown>,
) -> anyhow::Result<Comparison> {
    if a.target.is_some() != b.target.is_some() {
        bail!("compare two runs, or two targets; write both sides as RUN, or both as RUN:TARGET");
    }
    refuse_mixing(a, b)?;
    let before = a.checks();
    let after = b.checks();
    let ids: Vec<_> =
        before.keys().chain(after.keys().filter(|id| !before.contains_key(*id))).collect();
    let changes = ids.iter().filter_map(|&id| {
        let before = before.get(id);
        let after = after.get(id);
        if before.zip(after).is_some_and(|(then, now)| !then.is_red() && now.known_flaky.is_some())
        {
            return None;
        }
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
    let then = a.kernels()?;
    let now = b.kernels()?;
    let kernels =
        then.iter().filter_map(|(job, before)| Some(kernels::changes(job, before, now.get(job)?)));
    let measured = (a.measured()?, b.measured()?);
    let regions = times::regions(&measured.0, &measured.1, max_slowdown);
    let mut notes = [a, b].iter().filter_map(|side| side.caveat()).collect();
    let packages = packages::changes(a, b, &mut notes);
    Ok(Comparison {
        packages,
        schema: 1,
        a: a.name.clone(),
        b: b.name.clone(),
        regressed: checks.iter().any(|check| check.change <= Change::Vanished)
            || regions.iter().any(|region| region.too_slow),
        max_slowdown: max_slowdown.map(|limit| limit.0),
        untimed: max_slowdown.and_then(|_| times::why_untimed(&regions)),
        regions,
        measurements: times::changes(&measured.0, &measured.1),
        notes,
        images_a: a.by_target(|target| target.image.clone()),
        images_b: b.by_target(|target| target.image.clone()),
        rocm_a: a.by_target(|target| target.rocm.clone()),
        rocm_b: b.by_target(|target| target.rocm.clone()),
        unchanged: ids.len() - checks.len(),
        checks,
        kernels: kernels.flatten().collect(),
    })
}
