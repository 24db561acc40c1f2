//! Gets one job of a stored run ready to run again on this machine, for `probegate repro`. It
//! builds a [`Request`] from the stored suite, and lists how this machine differs from the run's
//! and what access the job would get.

use std::path::Path;

use anyhow::Context;

use super::shell::Opening;
use super::{Options, Request};
use crate::id::JobId;
use crate::machine::{self, Gpu};
use crate::plan::Plan;
use crate::secrets;
use crate::source::Snapshot;
use crate::store::{
    Checkout, FileKind, Image, Note, NoteKind, Provenance, Record, Role, Runtime, Selection, Split,
    Stored,
};
use crate::suite::{Job, Kind, Origin};
use crate::text;

pub struct Repro {
    pub request: Request,
    pub job: Job,
    /// The GPUs that it would get.
    pub gpus: Vec<Gpu>,
    /// How this machine and checkout differ from the run's.
    pub differences: Vec<String>,
    /// The folder here is plainly not that run's source, so a failure would reproduce nothing.
    pub lacks_source: bool,
    /// What the job would get beyond its GPUs, which the run folder's author chose.
    pub grants: Vec<String>,
    /// What the target's profiler said of itself in that run.
    pub profiler_help: String,
}

/// What the user wants to differ from the stored run.
#[derive(Default)]
pub struct Changes {
    pub image: Option<String>,
    pub set: Vec<(String, String)>,
    pub runtime: Option<Runtime>,
}

fn holds_a_suite(folder: &Path) -> bool {
    let mut files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    files.any(|file| file.extension().is_some_and(|ending| ending == "yaml" || ending == "yml"))
}

pub fn what_to_check_out(then: &Checkout, source: &Path) -> String {
    let now = crate::source::checkout(source);
    let remedy = match (&now, then.dirty) {
        (Some(now), Some(false)) if now.commit == then.commit => {
            "put your own changes aside, as with `git stash -u`".into()
        }
        (Some(now), _) if now.commit == then.commit => "only its author has those changes".into(),
        _ => format!("run `git checkout {}`", text::quote(&then.commit)),
    };
    let now = now.map_or("no git checkout".into(), |now| now.to_string());
    format!("that run had commit {then}; this is {now}; {remedy}")
}

impl Repro {
    pub async fn new(
        stored: &Stored,
        id: &JobId,
        source: &Path,
        changes: Changes,
        options: &Options,
    ) -> anyhow::Result<Self> {
        let source =
            source.canonicalize().with_context(|| format!("--source {}", source.display()))?;
        let mut values = stored.run.selection.values();
        values.set.extend(changes.set.clone());
        let mut file = stored.suite_with(&values)?;
        file.check_set(changes.set.iter().map(|(name, _)| name))?;
        secrets::refuse_in_inputs(&file, &stored.run.selection)?;
        file.folder = source.join(&stored.run.suite_folder);
        let job = Plan::new(&file, &stored.run.selection, options.evidence)?.job_to_repeat(id)?;
        let had_caches = !job.work.caches.is_empty() && !stored.run.selection.no_cache;
        let name = job.id.clone();
        let record = stored.job(&name).map(|(record, _)| record);
        let setup = stored.job(&JobId::new(name.target(), crate::id::SETUP));
        let profiler_help = setup
            .and_then(|(record, folder)| folder.text(record.file(FileKind::ProfilerHelp)?).ok());
        let selection = Selection {
            jobs: Some([name.clone()].into()),
            only: Vec::new(),
            shard: None,
            split: Split::default(),
            runtime: changes.runtime.unwrap_or(stored.run.selection.runtime.for_a_rerun()),
            only_arch: None,
            // A run folder may be someone else's, and must not write in a cache of ours.
            no_cache: true,
            ..stored.run.selection.clone()
        };

        let request = Request { source, ..Request::new(file, selection) };
        let mut repro = Self {
            request,
            job,
            gpus: Vec::new(),
            differences: Vec::new(),
            lacks_source: false,
            grants: Vec::new(),
            profiler_help: profiler_help.unwrap_or_default(),
        };
        if options.evidence == Provenance::Live {
            repro.compare_images(record, changes.image).await;
            for (variable, value) in changes.set {
                let then = stored.run.selection.vars.get(&variable).cloned();
                repro.differ(&variable, then, Some(value));
            }
            if had_caches {
                repro.differences.push("that run had caches, and this one starts with none".into());
            }
            repro.compare_machine(record, options);
            repro.compare_source(stored)?;
        }
        // The comparisons may have chosen another image or architecture.
        let plan = Plan::new(&repro.request.file, &repro.request.selection, options.evidence)?;
        repro.job = plan.job_to_repeat(&name)?;
        let jobs = [&repro.job].into_iter().chain(repro.job.baseline_job());
        let grants: indexmap::IndexSet<_> =
            jobs.flat_map(|job| repro.grants(job, options.evidence)).collect();
        repro.grants = grants.into_iter().collect();
        let note = |difference| Note::new(NoteKind::Differs, format!("differs: {difference}"));
        repro.request.notes = repro.differences.iter().map(note).collect();
        Ok(repro)
    }

    fn differ(&mut self, what: &str, then: Option<String>, now: Option<String>) {
        if then != now {
            let then = then.as_deref().unwrap_or("unknown");
            let now = now.as_deref().unwrap_or("unknown");
            self.differences.push(format!("{what} was {then}, and is {now} here"));
        }
    }

    /// Chooses the images of the job and its baseline. `wanted` is the user's choice for the job.
    async fn compare_images(&mut self, record: Option<&Record>, wanted: Option<String>) {
        let job = self.job.clone();
        let recorded = record.and_then(|record| record.target.image.as_ref());
        match wanted {
            Some(wanted) => {
                self.differ(
                    "image",
                    recorded.map(|image| image.name.clone()),
                    Some(wanted.clone()),
                );
                self.request.selection.images.insert(job.id.target().into(), wanted);
            }
            None => self.compare_image(&job, recorded).await,
        }
        if let Some(baseline) = job.baseline_job() {
            let recorded = record.and_then(|record| record.baseline.as_ref()?.image.as_ref());
            self.compare_image(baseline, recorded).await;
        }
    }

    fn compare_source(&mut self, stored: &Stored) -> anyhow::Result<()> {
        let files =
            Snapshot::manifest_at(&self.request.source_rules()).context("cannot read --source")?;
        let digest = files.digest();
        if stored.run.source_digest.as_ref() == Some(&digest) {
            return Ok(());
        }
        let lost_checkout = stored.run.git.is_some()
            && crate::source::checkout(&self.request.source).is_none()
            && !holds_a_suite(&self.request.file.folder);
        self.lacks_source = files.0.is_empty() || lost_checkout;
        self.differ("source digest", stored.run.source_digest.clone(), Some(digest));
        if let Some(then) = &stored.run.git {
            self.differences.push(what_to_check_out(then, &self.request.source));
        }
        Ok(())
    }

    /// Uses the very image that ran if it is here, though its tag may have moved.
    async fn compare_image(&mut self, job: &Job, image: Option<&Image>) {
        let Some(image) = image else { return };
        let backend = self.request.backends.of(job);
        if image.declared || !backend.starts_images() {
            let difference = "the image may be another, since --runtime host cannot verify one";
            return self.differences.push(difference.into());
        }
        let folder = self.request.file.folder.clone();
        let id_of = async |name: &str| backend.image_id(&folder, name).await.ok()?;
        let is_digest = image
            .id
            .strip_prefix("sha256:")
            .is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
        if is_digest && id_of(&image.id).await.is_some() {
            self.request.selection.images.insert(job.id.target().into(), image.id.clone());
        } else {
            let tagged =
                if let Origin::Image(name) = &job.work.origin { id_of(name).await } else { None };
            self.differ(
                "image id",
                Some(image.id.clone()),
                tagged.or(Some("yet to be built or pulled".into())),
            );
        }
    }

    fn compare_machine(&mut self, record: Option<&Record>, options: &Options) {
        self.differ(
            "driver",
            record.and_then(|record| record.runner.driver.clone()),
            options.machine.driver(),
        );
        let needs = self.job.work.needs().chain(self.job.work.device().cloned());
        let Some(need) = needs.max_by_key(|need| need.count) else {
            return;
        };
        let ours = machine::assign(&options.machine, options.sharing.gpus.as_deref())
            .map(|ours| ours.gpus)
            .unwrap_or_default();
        let arch = ours
            .iter()
            .find(|gpu| gpu.arch == need.arch)
            .or(ours.first())
            .map(|gpu| gpu.arch.clone());
        self.gpus = ours
            .into_iter()
            .filter(|gpu| Some(&gpu.arch) == arch.as_ref())
            .take(need.count)
            .collect();
        if arch.as_ref().is_some_and(|arch| *arch != need.arch) {
            self.request.selection.other_arch.clone_from(&arch);
        }
        self.differ("architecture", Some(need.arch), arch.or(Some("absent (no GPU)".into())));
    }

    fn grants(&self, job: &Job, evidence: Provenance) -> Vec<String> {
        let work = &job.work;
        let container = &job.work.container;
        let beyond_source = |path: &Path| {
            let path = self.request.file.folder.join(path).canonicalize().ok()?;
            if path.starts_with(&self.request.source) {
                return None;
            }
            Some(format!("reading {}, outside the source", path.display()))
        };
        if evidence == Provenance::Recorded {
            let Kind::Probe(_, Some(recording)) = &job.kind else { return Vec::new() };
            return beyond_source(recording).into_iter().collect();
        }
        let included = self.request.file.suite().include.iter();
        let mut grants: Vec<_> =
            included.map(|glob| format!("copying in the ignored files {glob}")).collect();
        if self.request.backends.of(job).is_unconfined() {
            let own = [&work.wrap[..], &work.run].concat();
            let commands = work.prepare.iter().map(|prepare| &prepare.run).chain([&own]);
            for run in commands {
                grants.push(format!(
                    "a host target: running `{}` on this machine, with no container",
                    text::command(run)
                ));
            }
        }
        if let Origin::Build(build) = &work.origin {
            let paths = [build.context.clone(), build.context.join(&build.dockerfile)];
            grants.extend(paths.iter().filter_map(|path| beyond_source(path)));
            if build.network.as_deref() == Some("host") {
                grants.push("this machine's network, for its build".into());
            }
        }
        if container.privileged {
            grants.push(
                "a privileged container, which can do all that root can on this machine".into(),
            );
        }
        let mounts = container.mounts.iter().map(ToString::to_string).collect();
        let lists = [
            ("mount", &mounts),
            ("device", &container.devices),
            ("group", &container.group_add),
            ("capability", &container.cap_add),
            ("security option", &container.security_opt),
        ];
        for (what, all) in lists {
            for one in all {
                grants.push(format!("the {what} {one}"));
            }
        }
        let private_modes = ["none", "bridge", "default", "private", "shareable"];
        for (what, mode) in [("network", &container.network), ("ipc", &container.ipc)] {
            if let Some(mode) = mode
                && !private_modes.contains(&mode.as_str())
            {
                grants.push(format!("the {what} namespace `{mode}`"));
            }
        }
        grants.extend(work.secrets().map(|(name, from)| format!("the secret {from}, as {name}")));
        grants
    }

    /// Opens a shell where the job would run, and returns its exit status.
    pub async fn shell(self, options: &Options, say: impl Fn(String)) -> anyhow::Result<u8> {
        let (plan, secrets) = self.request.check(Provenance::Live)?;
        let setup = plan.setups.get(self.job.id.target()).context("that target has no job")?;
        let opening = Opening {
            request: &self.request,
            setup,
            job: &self.job,
            role: Role::Shell,
            is_interactive: true,
        };
        opening.open(secrets, options, say).await
    }
}
