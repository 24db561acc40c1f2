//! Does the work of `probegate compare`, which shows what changed between two stored runs or two
//! targets. This file compares their checks, and `causes` says why they broke. `times`, `kernels`,
//! `binaries` and `packages` compare the rest, and `suspects` ranks the packages. `render` words the
//! result, and `screen` fits it on one screen. `bisect` and `bundle` use it too.

mod binaries;
mod causes;
mod kernels;
mod packages;
mod render;
mod run;
mod screen;
mod suspects;
mod times;

use anyhow::bail;
pub use causes::causes_in;
use indexmap::IndexMap;
pub use packages::PackageChange;
pub use run::ComparedRun;
use serde::Serialize;

use crate::id::CheckKind;
use crate::outcome::{CheckResult, Status, exit};
use crate::report::RootCause;
use crate::store::Image;
use crate::suite::Slowdown;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
enum Change {
    Worse,
    Skipped,
    Vanished,
    Better,
    Appeared,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct CheckChange {
    /// The check.
    id: String,
    /// How it changed.
    change: Change,
    /// Its earlier status.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    before: Option<Status>,
    /// Its later status.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    after: Option<Status>,
    /// Its message.
    message: String,
    /// As it is compared, which may be without its target.
    #[serde(skip)]
    job: String,
    #[serde(skip)]
    is_test: bool,
}

impl CheckChange {
    fn is_regression(&self) -> bool {
        self.change <= Change::Vanished
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Comparison {
    /// The format's version.
    schema: u32,
    /// The earlier side.
    a: String,
    /// The later side.
    b: String,
    #[serde(skip)]
    is_of_two_targets: bool,
    /// Whether the command exits 1.
    regressed: bool,
    /// The limit of `--max-slowdown`, as a fraction.
    max_slowdown: Option<f64>,
    /// Why that limit could not be checked.
    untimed: Option<String>,
    /// What weakens the comparison.
    notes: Vec<String>,
    /// The earlier images, by target.
    images_a: IndexMap<String, Image>,
    /// The later images.
    images_b: IndexMap<String, Image>,
    /// The earlier ROCm versions, by target.
    rocm_a: IndexMap<String, String>,
    /// The later ROCm versions.
    rocm_b: IndexMap<String, String>,
    /// How many checks did not change.
    unchanged: usize,
    /// The checks that did.
    checks: Vec<CheckChange>,
    /// Why checks are newly red.
    causes: Vec<RootCause>,
    /// The GPU time inside each probe's region.
    regions: Vec<times::RegionTime>,
    /// The other measurements that differ.
    measurements: Vec<times::MeasurementChange>,
    /// Changes in the kernels that ran.
    kernels: Vec<kernels::KernelChange>,
    /// Changes in compiled code, with the fields of `kernels --against`.
    binaries: Vec<binaries::BinaryChange>,
    /// Changes in the inventory.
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

/// A check that passes under an emulator says nothing of the same check on hardware.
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

/// How one check changed, if it did. A known flaky test that was not red before has not changed.
fn check_change(
    id: &str,
    before: Option<&CheckResult>,
    after: Option<&CheckResult>,
) -> Option<CheckChange> {
    if let Some(then) = before
        && let Some(now) = after
        && !then.is_red()
        && now.known_flaky.is_some()
    {
        return None;
    }
    let latest = after.or(before)?;
    let message = latest.verdict.message.lines().next().unwrap_or_default().to_owned();
    let before = before.map(|check| check.verdict.status);
    let after = after.map(|check| check.verdict.status);
    // A check on the run itself exists only while it is red.
    let change = match change(before, after)? {
        Change::Vanished if latest.job().is_whole_run() => Change::Better,
        change => change,
    };
    let job = id[..id.len() - latest.name().len() - 1].to_owned();
    let is_test = latest.kind() == CheckKind::TestCase;
    Some(CheckChange { id: id.to_owned(), change, before, after, message, job, is_test })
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
    let changes = ids
        .iter()
        .filter_map(|&id| check_change(id, before.get(id).copied(), after.get(id).copied()));
    let mut checks: Vec<_> = changes.collect();
    checks.sort_by_key(|check| check.change);
    let then = a.kernels()?;
    let now = b.kernels()?;
    let kernels =
        then.iter().filter_map(|(job, before)| Some(kernels::changes(job, before, now.get(job)?)));
    let measured_before = a.measured()?;
    let measured_after = b.measured()?;
    let regions = times::regions(&measured_before, &measured_after, max_slowdown);
    let mut notes: Vec<_> = [a, b].iter().filter_map(|side| side.caveat()).collect();
    notes.extend(a.note_on_source(b));
    let packages = packages::changes(a, b, &mut notes);
    Ok(Comparison {
        packages,
        causes: causes::of_regressions(&before, b, &checks)?,
        binaries: binaries::changes(a, b),
        schema: 1,
        a: a.name.clone(),
        b: b.name.clone(),
        is_of_two_targets: b.target.is_some(),
        regressed: checks.iter().any(CheckChange::is_regression)
            || regions.iter().any(|region| region.too_slow),
        max_slowdown: max_slowdown.map(|limit| limit.0),
        untimed: max_slowdown.and_then(|_| times::why_untimed(&regions)),
        regions,
        measurements: times::changes(&measured_before, &measured_after),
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
