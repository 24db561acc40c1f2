//! Decides how a bundle's script tells that the failure has happened again, and which failures it
//! cannot tell.
//!
//! A failed command shows itself. For other checks the bundle has `check.py`, since its reader has
//! no probegate. A check goes in only once that script has failed on the run's own evidence.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::failure::Failure;
use crate::id::{CheckKind, CheckName};
use crate::outcome::{Cause, CheckResult};
use crate::store::{Ending, Record, Role};
use crate::suite::{Count, Glob, Job, Origin, TextPattern, WorkPath};
use crate::text;
use crate::warning::Warning;

pub const SCRIPT: &str = include_str!("check.py");

#[derive(Default)]
pub struct Checks {
    /// The red checks that the script repeats.
    pub shown: Vec<String>,
    /// The others, each with the reason.
    pub unshown: Vec<(String, &'static str)>,
    /// What `check.py` is given, by check.
    pub for_script: IndexMap<String, Value>,
    /// The same for the good run, if that expects something else.
    pub for_good_side: Option<IndexMap<String, Value>>,
    /// The source files that the job must not change.
    pub unchanged: Vec<String>,
    /// The command fails even where all is well, as with a known failure among its tests.
    pub ignores_status: bool,
    /// The shown checks that the script would fail on the good run's evidence too.
    pub fail_when_good: Vec<String>,
}

impl Checks {
    /// `scratch` is a folder for temporary files.
    pub fn of(failure: &Failure, scratch: &Path) -> anyhow::Result<Self> {
        let mut checks = Self::of_bad_side(failure, scratch)?;
        let Some((record, folder)) = failure.good_evidence() else { return Ok(checks) };
        if !checks.ignores_status && has_failed(record) {
            checks.fail_when_good.push(CheckName::from(CheckKind::Exit).to_string());
        }
        let red: Vec<_> = failure.new_red_checks().collect();
        let good_entry = |name: &String| {
            Some((name.clone(), entry(&CheckName::parse(name), &failure.good.as_ref()?.job, &red)?))
        };
        let entries: IndexMap<_, _> = checks.for_script.keys().filter_map(good_entry).collect();
        for (name, entry) in &entries {
            if fails_on_evidence(&CheckName::parse(name), entry, record, &folder.0, scratch)? {
                checks.fail_when_good.push(name.clone());
            }
        }
        checks.for_good_side = Some(entries).filter(|it| *it != checks.for_script);
        Ok(checks)
    }

    fn of_bad_side(failure: &Failure, scratch: &Path) -> anyhow::Result<Self> {
        let job = &failure.bad.job;
        let own: Vec<_> = failure.new_red_checks().collect();
        let has_excuses = failure.good_evidence().is_some_and(|(record, _)| has_failed(record))
            || !job.xfail.is_empty()
            || job.gate().is_some_and(|it| !it.flaky.is_empty());
        let mut checks = Self { ignores_status: has_excuses, ..Self::default() };
        let evidence = failure.bad.stored.job(&failure.reported);
        let record = evidence.as_ref().map(|(record, _)| *record);
        let by_status = own.iter().find(|check| ends_the_script(check, job, record));
        let has_failed_tests = own.iter().any(|check| check.kind() == CheckKind::TestCase);
        if let Some(check) = by_status
            && !(has_excuses && has_failed_tests)
        {
            return Ok(Self { shown: vec![check.name().into()], ..Self::default() });
        }

        // One entry covers every failed test, and `exit` where they explain it.
        let names = own.iter().map(|check| match check.kind() {
            CheckKind::TestCase => CheckKind::Junit.into(),
            CheckKind::Exit if has_failed_tests => CheckKind::Junit.into(),
            _ => check.id.name.clone(),
        });
        for name in names.collect::<IndexSet<CheckName>>() {
            let changed = record.and_then(|it| it.main()?.workspace.changed.clone());
            let why_not = match (entry(&name, job, &own), &evidence) {
                _ if name.kind() == CheckKind::Unchanged
                    && changed.as_ref().is_some_and(|it| !it.is_empty()) =>
                {
                    checks.unchanged = changed.unwrap_or_default();
                    None
                }
                (Some(entry), Some((record, folder))) => {
                    let is_shown = fails_on_evidence(&name, &entry, record, &folder.0, scratch)?;
                    if is_shown {
                        checks.for_script.insert(name.to_string(), entry);
                    }
                    (!is_shown).then_some("check.py does not find it in what the run kept")
                }
                _ => Some("only probegate can judge that"),
            };
            match why_not {
                None => checks.shown.push(name.to_string()),
                Some(why) => checks.unshown.push((name.to_string(), why)),
            }
        }
        if let Some(check) = by_status
            && checks.shown.is_empty()
        {
            return Ok(Self { shown: vec![check.name().into()], ..Self::default() });
        }
        Ok(checks)
    }

    fn has(&self, kind: CheckKind) -> bool {
        self.for_script.keys().any(|name| CheckName::parse(name).kind() == kind)
    }

    /// Whether a metric is compared with the baseline's, which takes several runs of each.
    pub fn takes_rounds(&self) -> bool {
        self.has(CheckKind::Baseline)
    }

    pub fn needs_baseline(&self) -> bool {
        self.takes_rounds() || self.has(CheckKind::Array)
    }

    pub fn warning(&self) -> Option<Warning> {
        if self.unshown.is_empty() {
            return None;
        }
        let unshown = self.unshown.iter().map(|(name, why)| format!("`{name}` ({why})"));
        Some(Warning::FailureNotShown { checks: text::list(unshown) })
    }
}

fn has_failed(record: &Record) -> bool {
    record.ending(Role::Main).is_some_and(|it| it != Ending::SUCCESS)
}

/// Whether the check is red because a command failed, which stops the script too.
fn ends_the_script(check: &CheckResult, job: &Job, record: Option<&Record>) -> bool {
    let failed =
        |role| record.and_then(|it| it.ending(role)).is_some_and(|it| it != Ending::SUCCESS);
    match check.kind() {
        CheckKind::Exit => failed(Role::Main),
        CheckKind::Prepare => failed(Role::Prepare),
        CheckKind::Image => {
            matches!(job.work.origin, Origin::Build(_))
                && check.verdict.cause != Some(Cause::Runner)
        }
        _ => false,
    }
}

/// What `check.py` needs to repeat a check, if it knows that kind.
fn entry(name: &CheckName, job: &Job, red: &[&CheckResult]) -> Option<Value> {
    let subject = name.subject();
    let gate = || job.gate().map(|gate| &gate.expect);
    let metric = || job.metrics().find(|(own, _)| *own == subject).map(|(_, expect)| expect);
    let places = |path: &WorkPath| {
        let others = job.work.other_places(path).into_iter().map(|glob| glob.to_string());
        [job.work.in_workdir(path).0].into_iter().chain(others).collect::<Vec<_>>()
    };
    Some(match name.kind() {
        CheckKind::Output => {
            let regex = |pattern: &TextPattern| match pattern {
                TextPattern::Text(text) => regex::escape(text),
                TextPattern::Regex(own) => own.regex.0.as_str().to_owned(),
            };
            let [matches, lacks] = [&job.output()?.matches, &job.output()?.lacks]
                .map(|patterns| patterns.iter().map(regex).collect::<Vec<_>>());
            json!({ "kind": "output", "matches": matches, "lacks": lacks })
        }
        CheckKind::Metric => {
            let metric = metric()?;
            json!({ "kind": "metric", "regex": metric.regex.0.as_str(), "min": metric.min, "max": metric.max })
        }
        CheckKind::Baseline => {
            let limits = job.baseline.as_ref()?.metrics.get(subject)?;
            json!({
                "kind": "ratio",
                "regex": metric()?.regex.0.as_str(),
                "min": limits.max_drop.map(|drop| 1.0 - drop.0),
                "max": limits.max_rise.map(|rise| 1.0 + rise.0),
            })
        }
        CheckKind::Files => {
            json!({ "kind": "files", "paths": gate()?.files.iter().flatten().map(places).collect::<Vec<_>>() })
        }
        CheckKind::Junit => {
            let junit = gate()?.junit.as_ref()?;
            let tests = red.iter().filter(|check| check.kind() == CheckKind::TestCase);
            json!({
                "kind": "junit",
                "path": places(&junit.path),
                "failed": tests.map(|test| test.id.name.subject()).collect::<Vec<_>>(),
                "passed": { "min": junit.min_passed.unwrap_or(1) },
                "skipped": { "max": junit.max_skipped },
            })
        }
        CheckKind::Array => {
            let array = job.baseline.as_ref()?.arrays.get(subject)?;
            json!({ "kind": "array", "path": places(&array.path), "rtol": array.rtol, "atol": array.atol })
        }
        CheckKind::Code => code_entry(subject, job)?,
        _ => return None,
    })
}

/// For `code`, or for `code.NAME` if there is a name.
fn code_entry(name: &str, job: &Job) -> Option<Value> {
    let code = job.gate()?.expect.code.as_ref()?;
    let places =
        |glob| job.work.globs_beneath(glob).iter().map(Glob::to_string).collect::<Vec<_>>();
    let archs: Vec<_> = match &code.archs {
        Some(archs) => archs.iter().map(ToString::to_string).collect(),
        None => job.arch.iter().cloned().collect(),
    };
    let files: Vec<_> = code.files.iter().map(places).collect();
    if name.is_empty() {
        return Some(json!({ "kind": "code", "files": files, "archs": archs }));
    }
    let kernel = code.kernels.get(name)?;
    let bounds = |count: Option<Count>| count.map(|it| json!({ "min": it.min, "max": it.max }));
    Some(json!({
        "kind": "kernels",
        "files": files,
        "archs": archs,
        "match": kernel.pattern.0.as_str(),
    "except": kernel.except.as_ref().map(|pattern| pattern.0.as_str()),
        "vgpr": bounds(kernel.vgpr),
        "sgpr": bounds(kernel.sgpr),
        "lds": bounds(kernel.lds),
        "scratch": bounds(kernel.scratch),
        "spills": bounds(kernel.spills),
    }))
}

/// The control: whether `check.py` fails this check on the job's stored folder.
fn fails_on_evidence(
    name: &CheckName,
    entry: &Value,
    record: &Record,
    folder: &Path,
    scratch: &Path,
) -> anyhow::Result<bool> {
    let folder = folder.canonicalize()?;
    let folders = |is_wanted: fn(Role) -> bool| -> Vec<PathBuf> {
        let roles = record.steps.iter().map(|step| step.role).filter(|&role| is_wanted(role));
        roles.map(|role| folder.join(role.folder())).collect()
    };
    let [job, baseline] = match name.kind() {
        CheckKind::Baseline => [
            folders(|role| matches!(role, Role::Round(_))),
            folders(|role| matches!(role, Role::BaselineRound(_))),
        ],
        _ => [folders(|role| role == Role::Main), folders(|role| role == Role::BaselineRun(1))],
    };
    let checks = scratch.join("checks.json");
    std::fs::write(&checks, json!({ name.as_str(): entry }).to_string())?;
    let mut python = Command::new("python3");
    python
        .args(["-I", "-c", SCRIPT])
        .arg(checks)
        .arg("--job")
        .args(job)
        .arg("--baseline")
        .args(baseline);
    let ran = python.stdin(Stdio::null()).output().with_context(|| {
        format!(
            "cannot run python3, which the bundle needs to show that `{name}` fails; install it"
        )
    })?;
    Ok(ran.status.code() == Some(1))
}
