//! A [`Request`] says what to run: a suite, a selection and a source. `cli` builds it. Before
//! anything starts, it makes the plan and refuses settings that cannot work, asking each target's
//! back end about its own limits.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;

use crate::backend::{Backends, Site, SuiteIdentity};
use crate::machine::Machine;
use crate::plan::Plan;
use crate::profiler::portable_pattern;
use crate::secrets::Secrets;
use crate::source::{Entry, Listing};
use crate::store::{Note, Provenance, Selection};
use crate::suite::SourceRules;
use crate::suite::{CachePlace, Job, Origin, SuiteFile, WORKSPACE};

pub struct Request {
    pub file: SuiteFile,
    pub selection: Selection,
    pub source: PathBuf,
    pub notes: Vec<Note>,
    /// Pull images even if they are here.
    pub pull: bool,
    /// The `setup` jobs of more targets, in which a health check can get a second opinion of a GPU.
    pub trusted_targets: Vec<Job>,
    pub backends: Backends,
    /// The command line, if it is `probegate run`.
    pub command: Option<crate::report::RunCommand>,
    /// Whose stored state its targets use.
    pub identity: SuiteIdentity,
    /// Its jobs are not that suite's own.
    pub is_ad_hoc: bool,
}

fn running(plan: &Plan) -> impl Iterator<Item = &Job> + Clone {
    let running = plan.jobs.iter().filter(|planned| planned.runs());
    running.flat_map(|planned| [&planned.job].into_iter().chain(planned.baseline()))
}

impl Request {
    pub fn new(file: SuiteFile, selection: Selection) -> Self {
        let selection = selection.with_values(file.values.clone());
        Self {
            source: file.source(),
            identity: SuiteIdentity::of(&file),
            backends: Backends::new(selection.runtime),
            file,
            selection,
            notes: Vec::new(),
            pull: false,
            trusted_targets: Vec::new(),
            command: None,
            is_ad_hoc: false,
        }
    }

    pub fn source_rules(&self) -> SourceRules {
        let suite = self.file.suite();
        SourceRules {
            root: self.source.clone(),
            with_git: suite.with_git,
            include: suite.include.clone(),
        }
    }

    pub fn site(&self, machine: &Machine) -> Site {
        let has_caches = self.file.targets.values().any(|target| !target.caches.is_empty());
        let jobs = if has_caches && !self.is_ad_hoc { self.file.every_job() } else { Vec::new() };
        let jobs = jobs.iter().flat_map(|job| [job].into_iter().chain(job.baseline_job()));
        Site {
            jobs_with_caches: Arc::new(jobs.map(|job| job.id.to_string()).collect()),
            machine: machine.clone(),
            identity: self.identity.clone(),
            mounts: self.file.targets.values().flat_map(|it| it.container.mounts.clone()).collect(),
            pull: self.pull,
            no_cache: self.selection.no_cache,
            is_ad_hoc: self.is_ad_hoc,
            folder: self.file.folder.clone(),
            source: self.source_rules(),
        }
    }

    pub(super) fn refuse_secrets(&self) -> anyhow::Result<()> {
        crate::secrets::refuse_in_inputs(&self.file, &self.selection)
    }

    /// Plans the run, and refuses what could run on no machine. A stored run is judged without
    /// these rules, since it may be older than they are.
    pub fn plan(&self, evidence: Provenance) -> anyhow::Result<Plan> {
        self.refuse_secrets()?;
        let plan = Plan::new(&self.file, &self.selection, evidence)?;
        if evidence == Provenance::Live {
            for job in running(&plan) {
                if job.is_narrowed && !self.selection.arguments.is_empty() {
                    crate::plan::refuse_ignored_arguments(job)?;
                }
                self.check_filter(job)?;
                self.check_canaries(job)?;
            }
            for setup in plan.setups.values() {
                self.check_places(setup)?;
            }
        }
        Ok(plan)
    }

    /// Plans the run, and refuses what could not run here.
    pub(super) fn check(&self, evidence: Provenance) -> anyhow::Result<(Plan, Secrets)> {
        let plan = self.plan(evidence)?;
        let secrets = match evidence {
            Provenance::Recorded => {
                self.check_source()?;
                Secrets::default()
            }
            Provenance::Live => self.check_jobs(plan.setups.values(), running(&plan))?,
        };
        Ok((plan, secrets))
    }

    fn check_source(&self) -> anyhow::Result<()> {
        if !self.source.is_dir() {
            let problem =
                format!("the source, {}, is not a folder; fix its path", self.source.display());
            bail!(self.file.error(&["source"], problem));
        }
        Ok(())
    }

    /// Refuses what would keep these jobs from running here, and reads their secrets.
    pub(super) fn check_jobs<'a>(
        &self,
        setups: impl IntoIterator<Item = &'a Job>,
        jobs: impl IntoIterator<Item = &'a Job>,
    ) -> anyhow::Result<Secrets> {
        self.check_source()?;
        if self.file.suite().with_git && self.source.join(".git").is_file() {
            let problem =
                ".git here only points to another folder, as in a worktree; run from a clone";
            bail!(self.file.error(&["with_git"], problem));
        }
        let setups: Vec<_> = setups.into_iter().collect();
        self.check_images(&setups)?;
        let jobs: Vec<_> = jobs.into_iter().collect();
        for job in setups.iter().chain(&jobs) {
            self.check_back_end(job)?;
        }
        for setup in setups {
            self.check_hidden_source(setup)?;
            self.check_places(setup)?;
            if self.backends.of(setup).starts_images() {
                self.check_dockerfile(setup)?;
                self.check_mount_sources(setup)?;
            }
        }
        let needed: Vec<_> = jobs.into_iter().map(|job| &job.work).collect();
        let all = self.file.every_job();
        Secrets::from_env(needed.into_iter(), all.iter().map(|job| &job.work))
    }

    fn check_back_end(&self, job: &Job) -> anyhow::Result<()> {
        let Some(refusal) = self.backends.of(job).refuse(job) else { return Ok(()) };
        let key: Vec<_> = refusal.key.iter().map(String::as_str).collect();
        bail!(self.file.job_error(job, &key, refusal.problem))
    }

    /// A gate could pass for want of a file that a cache hides from it.
    fn check_hidden_source(&self, setup: &Job) -> anyhow::Result<()> {
        for (name, place) in &setup.work.caches {
            let CachePlace::Workspace(place) = place else { continue };
            if self.source.join(&place.0).symlink_metadata().is_err() {
                continue;
            }
            // git needs such a file to keep an empty folder.
            let is_placeholder =
                |path: &Path| path.ends_with(".gitkeep") || path.ends_with(".gitignore");
            let listing = Listing::of(&self.source_rules())?;
            let mut files = listing.entries.iter().filter(|(_, entry)| **entry != Entry::Folder);
            if let Some((file, _)) =
                files.find(|(it, _)| it.starts_with(&place.0) && !is_placeholder(it))
            {
                let problem = format!(
                    "this cache would hide the source file {} from jobs; move the cache, or have .gitignore name {place}",
                    file.display()
                );
                bail!(self.file.job_error(setup, &["caches", name], problem));
            }
        }
        Ok(())
    }

    /// Under `--runtime host` this machine is the image, so the jobs cannot need two images.
    fn check_images(&self, setups: &[&Job]) -> anyhow::Result<()> {
        let is_this_machine = |setup: &&&Job| {
            setup.work.origin.has_image() && !self.backends.of(setup).starts_images()
        };
        let mut declared = setups.iter().filter(is_this_machine);
        let Some(first) = declared.next() else { return Ok(()) };
        let Some(other) = declared.find(|it| it.work.origin != first.work.origin) else {
            return Ok(());
        };
        bail!(
            "--runtime host says that this machine is the image, but the selected jobs need the \
             different images of {} and {}; choose one with --only or --shard. A baseline on \
             another image needs Docker or Apptainer",
            first.id.target(),
            other.id.target()
        )
    }

    fn check_places(&self, setup: &Job) -> anyhow::Result<()> {
        self.check_mount_places(setup)?;
        self.check_caches(setup)
    }

    fn check_filter(&self, job: &Job) -> anyhow::Result<()> {
        let Some(profile) = &job.work.profile else { return Ok(()) };
        let Some(Err(part)) = profile.filter().0.map(portable_pattern) else { return Ok(()) };
        let key = if profile.counters.is_some() { "counters" } else { "thread_trace" };
        let problem = format!(
            "rocprofv3 reads this pattern itself, and does not know `{part}`; use only plain text, \
             . ^ $ | ( ), [a-z] classes, \\d \\w \\s, and repeats"
        );
        bail!(self.file.job_error(job, &[key, "kernels"], problem))
    }

    fn check_canaries(&self, job: &Job) -> anyhow::Result<()> {
        for mount in job.work.mounted_in_workspace() {
            let touches = |canary: &Path| canary.starts_with(&mount) || mount.starts_with(canary);
            if let Some(canary) =
                job.work.canaries.keys().find(|canary| touches(Path::new(&canary.0)))
            {
                let problem = format!(
                    "this canary lies in the mount at {WORKSPACE}/{}, and we write nothing through a mount; plant it elsewhere",
                    mount.display()
                );
                bail!(self.file.job_error(job, &["canaries", &canary.0], problem));
            }
        }
        Ok(())
    }

    fn check_caches(&self, setup: &Job) -> anyhow::Result<()> {
        let work = &setup.work;
        if self.backends.of(setup).refuse(setup).is_some_and(|refusal| refusal.key[0] == "caches") {
            return self.check_back_end(setup);
        }
        let mut taken: Vec<_> = work.container.mounts.iter().map(|mount| mount.place()).collect();
        taken.push("/probegate".into());
        for (name, place) in &work.caches {
            let path = PathBuf::from(place.to_string());
            if taken.iter().any(|it| path.starts_with(it) || it.starts_with(&path)) {
                let problem = "this cache overlaps a mount, another cache or our own files; give it a folder of its own";
                bail!(self.file.job_error(setup, &["caches", name], problem));
            }
            taken.push(path);
        }
        Ok(())
    }

    fn mount_error(&self, setup: &Job, problem: String) -> anyhow::Error {
        self.file.job_error(setup, &["container", "mounts"], problem).into()
    }

    fn check_mount_places(&self, setup: &Job) -> anyhow::Result<()> {
        let is_taken = |place: PathBuf| {
            Path::new(WORKSPACE).starts_with(&place) || place.starts_with("/probegate")
        };
        match setup.work.container.mounts.iter().find(|mount| is_taken(mount.place())) {
            None => Ok(()),
            Some(mount) => Err(self.mount_error(setup, format!(
                "each job gets its own files at {}, and we write nothing through a mount; remove `{mount}`, or mount it elsewhere",
                mount.target
            ))),
        }
    }

    /// The engine would make a missing folder itself, and as root.
    fn check_mount_sources(&self, setup: &Job) -> anyhow::Result<()> {
        let checkout = [&self.source, &self.file.folder].map(|folder| folder.canonicalize().ok());
        for mount in &setup.work.container.mounts {
            if mount.source.starts_with('~') && !Path::new(&mount.source).starts_with("~") {
                let problem = format!(
                    "~ stands only for your own home folder; write {} in full",
                    mount.source
                );
                return Err(self.mount_error(setup, problem));
            }
            let Some(path) = mount.host_path(&self.file.folder).filter(|path| !path.exists())
            else {
                continue;
            };
            let nearest =
                std::path::absolute(&path)?.ancestors().find_map(|above| above.canonicalize().ok());
            let in_checkout = checkout
                .iter()
                .flatten()
                .any(|top| nearest.as_ref().is_some_and(|it| it.starts_with(top)));
            if in_checkout {
                let problem = format!(
                    "there is no {}, and a mount makes no folder in the checkout; make it, or fix its path",
                    path.display()
                );
                return Err(self.mount_error(setup, problem));
            } else if !mount.source.starts_with('/') && self.backends.of(setup).is_on_this_machine()
            {
                let made = std::fs::create_dir_all(&path);
                made.map_err(|error| {
                    self.mount_error(setup, format!("cannot make {}: {error}", path.display()))
                })?;
            }
        }
        Ok(())
    }

    fn check_dockerfile(&self, setup: &Job) -> anyhow::Result<()> {
        let Origin::Build(build) = &setup.work.origin else { return Ok(()) };
        let dockerfile = self.file.folder.join(&build.context).join(&build.dockerfile);
        if !dockerfile.is_file() {
            let problem = format!(
                "there is no {}; `dockerfile` is found from `context`",
                dockerfile.display()
            );
            bail!(self.file.job_error(setup, &["build"], problem));
        }
        Ok(())
    }

    /// The way from the source to the suite's folder, which `repro` follows in another checkout.
    pub(super) fn suite_folder(&self) -> Option<PathBuf> {
        pathdiff::diff_paths(
            self.file.folder.canonicalize().ok()?,
            self.source.canonicalize().ok()?,
        )
    }
}
