//! Sets up one target outside any run, and opens a shell there, for `probegate shell` and for
//! `repro --shell`.

use anyhow::bail;

use super::context::{Attempt, GpuTrust};
use super::setup::ReadyTarget;
use super::{Live, Options, Request, Signals};
use crate::backend::{Destination, Progress, Say};
use crate::outcome::Fault;
use crate::plan::{Step, main_step};
use crate::secrets::{Originals, Secrets};
use crate::store::{Ending, FileKind, JobFolder, Role};
use crate::suite::Job;
use crate::text;

const INTERACTIVE: &str = "if command -v bash >/dev/null; then exec bash -i; fi; exec sh -i";
/// How many of a failed `prepare`'s last lines are shown.
const LOG_LINES: usize = 20;

/// What `probegate shell` is asked for.
pub struct Shell {
    pub target: Option<String>,
    /// Empty for an interactive shell.
    pub command: Vec<String>,
    pub gpu_count: usize,
}

impl Shell {
    /// Returns the command's exit status.
    pub async fn open(
        self,
        request: Request,
        options: &Options,
        say: impl Fn(String),
    ) -> anyhow::Result<u8> {
        let name = self.target_name(&request)?;
        let target = &request.file.targets[&name];
        let is_interactive = self.command.is_empty();
        let command = if is_interactive {
            ["sh", "-c", INTERACTIVE].map(String::from).into()
        } else {
            self.command
        };
        let job = target.shell(&name, &command, self.gpu_count);
        if self.gpu_count > 0 && job.work.gpu.is_none() {
            let problem = "--gpu-count needs to know the architecture; add `gpu: { arch: gfx942 }`";
            bail!(request.file.job_error(&job, &["gpu"], problem));
        }
        let setup = target.setup(&[&job]).ok_or_else(|| Fault::internal("a job has no setup"))?;
        let secrets = request.check_jobs([&setup], [&job])?;
        let opening = Opening {
            request: &request,
            setup: &setup,
            job: &job,
            role: Role::Main,
            is_interactive,
        };
        opening.open(secrets, options, say).await
    }

    /// A target needs no architecture in its name if it has only one.
    fn target_name(&self, request: &Request) -> anyhow::Result<String> {
        let targets = &request.file.targets;
        let is_meant = |name: &&String| {
            let declared = &targets[*name].lineage.declared;
            self.target.as_ref().is_none_or(|wanted| wanted == *name || wanted == declared)
        };
        let meant: Vec<_> = targets.keys().filter(is_meant).collect();
        match (&meant[..], &self.target) {
            ([name], _) => Ok((*name).clone()),
            ([], Some(wanted)) => bail!(
                "{} has no target `{wanted}`; {}",
                request.file.path.display(),
                text::suggest(wanted, targets.keys().map(String::as_str))
            ),
            _ => bail!("name the target to open: {}", text::list(meant)),
        }
    }
}

/// A target that is to be set up for one job, whose place a shell takes.
pub(super) struct Opening<'a> {
    pub request: &'a Request,
    pub setup: &'a Job,
    pub job: &'a Job,
    /// `Main` runs the job's command, and `Shell` opens a shell from which that can be run.
    pub role: Role,
    /// A person is there, who can make use of a target whose `prepare` failed.
    pub is_interactive: bool,
}

impl Opening<'_> {
    /// Returns the exit status.
    pub async fn open(
        &self,
        secrets: Secrets,
        options: &Options,
        say: impl Fn(String),
    ) -> anyhow::Result<u8> {
        let signals = Signals::listen()?;
        let live = Live::start(self.request, secrets, options, &signals).await?;
        let say = |progress| {
            if let Progress::Notice(news) = progress {
                say(news);
            }
        };
        let status = async {
            let target = self.ready(&live, &say).await?;
            let step = Step { role: self.role, ..main_step(self.job, &target.profiler_help) };
            let turn = live.runner.turns.wait_for(&live.runner.shared, &step, &say).await?;
            target.sandboxes.shell(&step, &turn.lease.gpus, &say).await
        };
        let status = status.await;
        let tidied = live.finish(&signals).await;
        if let Some(signal) = signals.caught() {
            return Ok(signal.exit_code);
        }
        let status = status?;
        tidied?;
        Ok(status as u8)
    }

    async fn ready(&self, live: &Live, say: Say<'_>) -> Result<ReadyTarget, Fault> {
        let shared = &live.runner.shared;
        let to = Destination {
            folder: JobFolder(shared.scratch.join("setup")),
            originals: Originals::new(&shared.scratch),
            secrets: shared.secrets.clone(),
            limits: live.runner.limits,
            follow: None,
        };
        let attempt = Attempt { to: &to, say, gpu_trust: GpuTrust::Assumed };
        let target = live.runner.set_up(self.setup, &[self.job], attempt).await;
        let tell = |news: String| say(Progress::Notice(news));
        for warning in &target.record.warnings {
            tell(format!("warning: {warning}"));
        }
        if let Some(step) = target.record.step(Role::Prepare)
            && let Some(ending) = step.ending
            && ending != Ending::SUCCESS
            && let Some(prepare) = &self.setup.work.prepare
        {
            for log in [FileKind::Stdout, FileKind::Stderr] {
                let log =
                    step.file(log).and_then(|name| to.folder.text(name).ok()).unwrap_or_default();
                let skipped = log.lines().count().saturating_sub(LOG_LINES);
                for line in log.lines().skip(skipped) {
                    tell(format!("  {line}"));
                }
            }
            if self.is_interactive {
                tell(format!(
                    "`prepare` ended in {ending}, so this shell starts without it; it is: {}",
                    text::command(&prepare.run)
                ));
                return Ok(target);
            }
        }
        match target.record.fault.clone() {
            Some(fault) => Err(fault),
            None => Ok(target),
        }
    }
}
