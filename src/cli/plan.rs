//! `probegate plan` prints a [`Plan`] as text, as JSON, or as a GitHub Actions matrix. Its commands
//! are those of `repro --print`.

use std::num::NonZeroUsize;
use std::path::Path;

use serde_json::json;

use super::flags::{Choose, Gpus};
use super::print;
use super::status::Exit;
use crate::backend::{Backend, Reader, Reproduction, Site, commands};
use crate::execute::Request;
use crate::id::CheckName;
use crate::machine::{self, Gpu};
use crate::outcome::exit;
use crate::plan::{self, Parts, Plan, Planned, Step};
use crate::store::{Provenance, Runtime, Selection, Shard};
use crate::suite::Job;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// A GitHub Actions matrix of shards, on one line
    Github,
}

/// List the jobs, their checks and their commands, without running anything
///
/// In its JSON, each of `jobs` has an `id`, its `checks`, and a `command` that is a whole script.
/// Each shard of the GitHub matrix has `shard`, `index`, `arch`, `image` and, if it needs no GPU,
/// `emulated`.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  probegate plan\n  probegate plan --format github --shards 4")]
pub struct Args {
    #[command(flatten)]
    choose: Choose,
    /// How to print the plan
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// How many shards the matrix has [default: one for each target and architecture]
    #[arg(long, value_name = "N", conflicts_with = "shard")]
    shards: Option<NonZeroUsize>,
    /// List every job, even if there are so many that they would get a summary
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    gpus: Gpus,
}

/// More jobs than this get a summary in place of the list.
const MAX_LISTED: usize = 16;
/// GitHub's limit on a matrix.
const MAX_MATRIX: usize = 256;

impl Args {
    pub fn run(self) -> Exit {
        let (file, mut selection) = self.choose.load(Default::default())?;
        selection.split = self.choose.split()?;
        let request = Request::new(file, selection);
        let plan = request.plan(self.choose.evidence())?;
        let site = request.site(&self.gpus.machine());
        let runs = |job: &Job| job.skip.is_none() && self.choose.evidence() == Provenance::Live;
        let steps = |job: &Job| if runs(job) { plan::steps(job, "") } else { Vec::new() };
        let ours = machine::assign(&site.machine, self.gpus.gpus.as_deref())
            .map(|ours| ours.gpus)
            .unwrap_or_default();
        let launches = Launches { request: &request, site: &site, ours: &ours };
        let outline = |job: &Job| {
            runs(job).then(|| launches.print(job, Path::new("probegate"), commands::outline))
        };
        match self.format {
            Format::Text if !self.full && plan.jobs.len() > MAX_LISTED => {
                let mut lines = plan::summary(&plan);
                lines.push(format!("{}; --full lists them, and --only picks some", total(&plan)));
                print::text(&lines.join("\n"))?;
            }
            Format::Text => print::text(&text(&plan, outline, steps))?,
            Format::Json => {
                let probegate = std::env::current_exe()?;
                let jobs = plan.jobs.iter().map(|Planned { job, checks }| {
                    let checks: Vec<_> =
                        checks.iter().map(|name| format!("{}/{name}", job.id)).collect();
                    let command =
                        runs(job).then(|| launches.print(job, &probegate, commands::transcript));
                    json!({
                        "id": job.id,
                        "checks": checks,
                        "skip": job.skip,
                        "gpu": job.work.gpu,
                        "emulated": job.work.emulated,
                        "since": job.since,
                        "arch": job.arch,
                        "tags": job.tags,
                        "command": command,
                        "steps": steps(job),
                    })
                });
                print::json(
                    &json!({ "schema": 1, "jobs": jobs.collect::<Vec<_>>(), "left_out": plan.left_out }),
                )?;
            }
            Format::Github => {
                print::text(&self.matrix(&plan.parts, &request.selection)?.to_string())?
            }
        }
        if let Some(why) = &plan.empty {
            print::aside(&format!("error: {why}"));
            return Ok(exit::UNPROVED);
        }
        Ok(exit::OK)
    }

    fn matrix(&self, parts: &Parts, selection: &Selection) -> anyhow::Result<serde_json::Value> {
        let count = self.shards.map_or(parts.usual_shards().clamp(1, MAX_MATRIX), usize::from);
        let archs = parts.archs().count();
        anyhow::ensure!(
            count >= archs,
            "each of the {archs} architectures needs a shard of its own; raise --shards"
        );
        anyhow::ensure!(
            count <= MAX_MATRIX,
            "a GitHub matrix can have at most {MAX_MATRIX} jobs; lower --shards"
        );
        let mut entries = Vec::new();
        for (index, jobs) in (1..).zip(parts.shards(count)) {
            let shard = Shard { index, count };
            // A shard with no job still needs some runner.
            let arch = jobs.first().map_or(parts.archs().next(), |&job| parts.arch_of(job));
            let image = match parts.images_of(&jobs)[..] {
                [sole] if sole.image().is_some() => sole.image(),
                [] => None,
                _ if selection.runtime == Runtime::Host => anyhow::bail!(
                    "shard {shard} has no single image for a pod to run; raise --shards, and name each built image with --image. A baseline on another image needs Docker or Apptainer"
                ),
                _ => None,
            };
            let mut entry = json!({ "shard": shard, "index": index, "arch": arch, "image": image });
            if parts.is_emulated(&jobs) {
                entry["emulated"] = true.into();
            }
            if selection.only_arch.is_none() || selection.only_arch.as_deref() == arch {
                entries.push(entry);
            }
        }
        Ok(json!({ "include": entries }))
    }
}

/// How jobs would be started on this machine.
struct Launches<'a> {
    request: &'a Request,
    site: &'a Site,
    ours: &'a [Gpu],
}

impl Launches<'_> {
    fn print<T>(
        &self,
        job: &Job,
        probegate: &Path,
        how: fn(&dyn Backend, &Reproduction) -> T,
    ) -> T {
        let reader = Reader::Here { gpus: &gpus_for(job, self.ours), probegate };
        let reproduction =
            Reproduction { site: self.site, job, main: plan::main_step(job, ""), reader };
        how(&*self.request.backends.of(job), &reproduction)
    }
}

/// Our first GPUs that fit. Off a GPU runner, the nodes that one would most likely have.
fn gpus_for(job: &Job, ours: &[Gpu]) -> Vec<Gpu> {
    let Some(need) = job.work.device() else { return Vec::new() };
    let fitting: Vec<_> =
        ours.iter().filter(|gpu| gpu.arch == need.arch).take(need.count).cloned().collect();
    if fitting.is_empty() { Gpu::numbered(&vec![&*need.arch; need.count.min(64)]) } else { fitting }
}

fn describe(step: &Step) -> String {
    match step.when {
        plan::When::Always => step.role.to_string(),
        when => format!("{} ({when})", step.role),
    }
}

fn text(
    plan: &Plan,
    outline: impl Fn(&Job) -> Option<Vec<String>>,
    steps: impl Fn(&Job) -> Vec<Step>,
) -> String {
    let mut lines = Vec::new();
    for Planned { job, checks } in &plan.jobs {
        lines.push(job.id.to_string());
        let checks: Vec<_> = checks.iter().map(CheckName::as_str).collect();
        lines.push(format!("  checks: {}", checks.join(", ")));
        let steps: Vec<_> = steps(job).iter().map(describe).collect();
        if !steps.is_empty() {
            lines.push(format!("  steps: {}", steps.join(", ")));
        }
        if !job.tags.is_empty() {
            lines.push(format!("  tags: {}", job.tags.join(", ")));
        }
        for (pattern, reason) in job.gate().into_iter().flat_map(|gate| &gate.flaky) {
            lines.push(format!("  flaky {pattern}: {reason}"));
        }
        if let Some(reason) = &job.skip {
            lines.push(format!("  skipped: {reason}"));
        }
        if let Some(release) = &job.since {
            lines.push(format!("  since: ROCm {release}"));
        }
        if job.work.emulated {
            lines.push("  emulated: it gets no device".into());
        }
        for (check, reason) in &job.xfail {
            lines.push(format!("  xfail {check}: {reason}"));
        }
        if let Some(gate) = job.gate()
            && let Some(reason) = &gate.unproven
        {
            lines.push(format!("  unproven: {reason}"));
        }
        let Some(commands) = outline(job) else { continue };
        // An outline leaves out the script that holds these two.
        if job.setup().is_none() {
            let main = plan::main_step(job, "");
            lines.extend(main.workdir.map(|folder| format!("  workdir: {folder}")));
            let profiler = main.profiler.map(|it| crate::text::command(it.command("OUT")));
            lines.extend(profiler.map(|command| format!("  profiler: {command}")));
        }
        lines.extend(commands.iter().map(|command| format!("  {command}")));
    }
    lines.extend(
        plan.left_out.iter().map(|check| format!("left out: {} ({})", check.id, check.reason)),
    );
    lines.push(total(plan));
    lines.join("\n")
}

fn total(plan: &Plan) -> String {
    let checks: usize = plan.jobs.iter().map(|planned| planned.checks.len()).sum();
    format!(
        "{}, {}",
        crate::text::count(plan.jobs.len(), "job"),
        crate::text::count(checks, "check")
    )
}
