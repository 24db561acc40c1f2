//! Gathers what stored runs know of the job that is being bundled. `script` and `report` are
//! written from it.

use anyhow::{anyhow, ensure};

use crate::id::{CheckKind, JobId, SETUP};
use crate::outcome::{CheckResult, Status};
use crate::plan::Plan;
use crate::store::{Image, JobFolder, Provenance, Record, Stored};
use crate::suite::{EnvValue, FromEnv, Job};
use crate::text::hide_credentials;

/// One job, as one stored run ran it.
#[derive(Clone)]
pub struct Side<'a> {
    pub stored: &'a Stored,
    pub job: Job,
}

pub struct Failure<'a> {
    pub bad: Side<'a>,
    /// The same job where it last passed.
    pub good: Option<Side<'a>>,
    /// The job whose checks are reported: the one that was named, or the `setup` that blocked it.
    pub reported: JobId,
}

impl<'a> Side<'a> {
    /// The side that repeats this job, and the job's id in full.
    fn of(stored: &'a Stored, id: &JobId) -> anyhow::Result<(Self, JobId)> {
        let shown = stored.root.display();
        ensure!(
            stored.run.evidence == Provenance::Live,
            "{shown} judged recordings, so nothing ran that could be run again"
        );
        let file = stored.suite()?;
        let plan = Plan::new(&file, &stored.run.selection, Provenance::Live)?;
        let named = plan.find(id).map_err(|problem| anyhow!("the run in {shown} {problem}"))?;
        Ok((Self { stored, job: plan.job_to_repeat(id)? }, named.job.id.clone()))
    }

    pub fn baseline(&self) -> Option<Self> {
        Some(Self { stored: self.stored, job: self.job.baseline_job()?.clone() })
    }

    pub fn setup_id(&self) -> JobId {
        JobId::new(self.job.id.target(), SETUP)
    }

    pub fn setup(&self) -> Option<(&'a Record, JobFolder)> {
        self.stored.job(&self.setup_id())
    }

    /// The job's own record, or its `setup`'s if it never got as far as one.
    pub fn record(&self) -> Option<&'a Record> {
        self.stored.job(&self.job.id).or(self.setup()).map(|(record, _)| record)
    }

    pub fn image(&self) -> Option<&'a Image> {
        self.record()?.target.image.as_ref()
    }

    /// Whether the two had different images of one name.
    pub fn has_namesake(&self, other: &Side) -> bool {
        let images = self.image().zip(other.image());
        images.is_some_and(|(own, other)| own.name == other.name && own.id != other.id)
    }

    /// The values on the run's command line that look like credentials.
    fn credentials(&self) -> impl Iterator<Item = &'a String> + use<'a> {
        /// A shorter one is likelier to be a setting, as in `MAX_TOKENS=128`.
        const MIN_LENGTH: usize = 8;
        let selection = &self.stored.run.selection;
        let given = selection.env.iter().chain(&selection.set);
        let is_credential = |(name, value): &(&String, &String)| {
            value.len() >= MIN_LENGTH && hide_credentials(name, value) != **value
        };
        given.filter(is_credential).map(|(_, value)| value)
    }

    /// The recorded settings that the job took from its runner, less those that hold only there.
    fn inherited(&self) -> impl Iterator<Item = (&'a String, &'a String)> + use<'a> {
        let recorded = self.record().and_then(|record| record.target.inherited_env.as_ref());
        let is_portable =
            |value: &str| !["/", "(hidden)", "***"].iter().any(|it| value.contains(it));
        recorded.into_iter().flat_map(|it| it.variables()).filter(move |(_, it)| is_portable(it))
    }

    /// The side as the script runs it: with what it inherited, and the reader's own credentials.
    fn for_reader(mut self) -> Self {
        let credentials: Vec<_> = self.credentials().collect();
        let inherited: Vec<_> = self.inherited().collect();
        let work = &mut self.job.work;
        for env in work.prepare.iter_mut().map(|it| &mut it.env).chain([&mut work.env]) {
            for &(name, value) in &inherited {
                env.entry(name.clone()).or_insert(EnvValue::Text(value.clone()));
            }
            for (name, value) in env {
                if matches!(value, EnvValue::Text(text) if credentials.iter().any(|it| text.contains(*it)))
                {
                    *value = EnvValue::Secret(FromEnv { from_env: name.clone() });
                }
            }
        }
        self
    }

    fn checks_of(&self, id: &JobId) -> Vec<&'a CheckResult> {
        self.stored.run.checks.iter().filter(|check| check.job() == id).collect()
    }
}

impl<'a> Failure<'a> {
    pub fn new(stored: &'a Stored, id: &JobId) -> anyhow::Result<Self> {
        let (bad, mut reported) = Side::of(stored, id)?;
        let blockers = bad.checks_of(&reported).into_iter().map(|it| &it.verdict.blocked_by);
        if blockers.flatten().any(|blocker| blocker.is_setup()) {
            reported = bad.setup_id();
        }
        Ok(Self { bad, good: None, reported })
    }

    /// `target` is where the job is good in that run, if that is not the target that it failed on.
    pub fn add_good(&mut self, stored: &'a Stored, target: Option<&str>) -> anyhow::Result<()> {
        let target = target.unwrap_or(self.reported.target());
        let (good, _) = Side::of(stored, &JobId::new(target, self.bad.job.id.name()))?;
        let id = JobId::new(target, self.reported.name());
        let red: std::collections::HashSet<_> = self.red_checks().map(CheckResult::name).collect();
        let checks = good.checks_of(&id).into_iter();
        let same: Vec<_> = checks.filter(|check| red.contains(check.name())).collect();
        ensure!(
            same.is_empty() || same.iter().any(|check| !check.is_red()),
            "{id} fails in {} too; give --good a run in which it passed",
            stored.root.display()
        );
        self.good = Some(good);
        Ok(())
    }

    pub fn good_evidence(&self) -> Option<(&'a Record, JobFolder)> {
        let good = self.good.as_ref()?;
        good.stored.job(&good.job.id)
    }

    /// The names of the job's checks that are red in the good run.
    fn red_when_good(&self) -> std::collections::HashSet<&'a str> {
        let checks = self.good.iter().flat_map(|good| good.checks_of(&good.job.id));
        checks.filter(|check| check.is_red()).map(CheckResult::name).collect()
    }

    pub fn checks(&self) -> Vec<&'a CheckResult> {
        self.bad.checks_of(&self.reported)
    }

    /// If none is red, the failure is one that `xfail` or `flaky` excused and the good run lacks.
    pub fn red_checks(&self) -> impl Iterator<Item = &'a CheckResult> + use<'a> {
        let (red, others): (Vec<_>, Vec<_>) = self.checks().into_iter().partition(|it| it.is_red());
        if !red.is_empty() {
            return red.into_iter();
        }
        let good = self.good.iter().flat_map(|good| good.checks_of(&good.job.id));
        let passed: std::collections::HashSet<_> =
            good.filter(|it| has_passed(it)).map(CheckResult::name).collect();
        let is_new =
            |it: &&CheckResult| it.verdict.status == Status::Xfail && passed.contains(it.name());
        others.into_iter().filter(is_new).collect::<Vec<_>>().into_iter()
    }

    /// Those that nothing blocked. A test that is red on both sides is not the regression.
    pub fn new_red_checks(&self) -> impl Iterator<Item = &'a CheckResult> + use<'a> {
        let old = self.red_when_good();
        let own = self.red_checks().filter(|it| it.verdict.blocked_by.is_none());
        own.filter(move |it| {
            !(it.kind() == CheckKind::TestCase && it.is_red() && old.contains(it.name()))
        })
    }

    /// Whether the name of this side's image stood for another image in the other run.
    pub fn has_moved_tag(&self, side: &Side) -> bool {
        self.good.iter().chain([&self.bad]).any(|other| side.has_namesake(other))
    }

    pub fn credentials(&self) -> impl Iterator<Item = String> {
        self.good.iter().chain([&self.bad]).flat_map(Side::credentials).cloned()
    }

    /// Every job that the bundle can run, each with the start of its files' names.
    pub fn sides(&self) -> Vec<(&'static str, Side<'a>)> {
        let all = [
            ("", Some(self.bad.clone())),
            ("good-", self.good.clone()),
            ("baseline-", self.bad.baseline()),
        ];
        all.into_iter().filter_map(|(prefix, side)| Some((prefix, side?.for_reader()))).collect()
    }
}

/// A check under `xfail` is red when it passes.
fn has_passed(check: &CheckResult) -> bool {
    check.verdict.status == Status::Pass || check.verdict.is_unexpected_pass
}
