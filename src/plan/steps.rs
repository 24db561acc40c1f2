//! Turns a job into the steps that a back end runs. A [`Step`] is plain data: `execute` runs it,
//! and `probegate plan` prints it.

use serde::Serialize;

use super::runner_asks::RunnerAsks;
use crate::check::TestCommand;
use crate::profiler::{self, Invocation};
use crate::store::{Ending, Role};
use crate::suite::{EnvValue, Glob, Job, Map, Need, Profile, Time, TraceFormat, WorkPath};

/// What the control of `exit` exits with.
pub const CONTROL_STATUS: i64 = 42;

/// One command in one fresh sandbox.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub role: Role,
    pub when: When,
    pub command: Vec<String>,
    /// Where the command starts, if not at the top of the source.
    pub workdir: Option<WorkPath>,
    #[serde(skip)]
    pub profiler: Option<Invocation>,
    /// A tool that is run on the trace afterwards, in the same sandbox.
    #[serde(skip)]
    pub report: Option<Vec<String>>,
    #[serde(skip)]
    pub env: Map<EnvValue>,
    #[serde(skip)]
    pub target: StepTarget,
    #[serde(skip)]
    pub asks: RunnerAsks,
    pub timeout: Time,
    pub gpu: Option<Need>,
    /// Its GPUs are an emulator's, which no mask may hide.
    #[serde(skip)]
    pub emulated: bool,
    pub inputs: Inputs,
    pub outputs: Outputs,
}

/// Where a step runs.
#[derive(Clone, Debug)]
pub struct StepTarget {
    pub name: String,
    /// For a health check, without the job's own variables, which may be why it failed.
    pub env: Map<EnvValue>,
    pub has_caches: bool,
}

impl StepTarget {
    fn of(job: &Job) -> Self {
        let mut env = job.work.target_env.clone();
        env.retain(|_, value| !matches!(value, EnvValue::Secret(_)));
        Self { name: job.id.target().into(), env, has_caches: !job.work.caches.is_empty() }
    }
}

/// When a step runs, by how the job's main step ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum When {
    Always,
    #[strum(to_string = "if main fails")]
    MainFailed,
    #[strum(to_string = "if main exits")]
    MainExited,
    #[strum(to_string = "if main exits with a failure")]
    MainExitedBadly,
    #[strum(to_string = "if main succeeds, and again until speed is decided")]
    InRounds,
    #[strum(to_string = "if main succeeds")]
    MainSucceeded,
}

impl When {
    pub fn is_due(self, main: Ending) -> bool {
        let exited = matches!(main, Ending::Code(_));
        let failed = main != Ending::SUCCESS;
        match self {
            Self::Always => true,
            Self::MainFailed => failed,
            Self::MainExited => exited,
            Self::InRounds | Self::MainSucceeded => !failed,
            Self::MainExitedBadly => exited && failed,
        }
    }
}

/// What a step gets at the place of each of its target's caches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CacheUse {
    /// The cache itself. Only `prepare` and a job's own command may change it.
    #[default]
    Shared,
    /// The cache's files, and whatever the step changes is thrown away.
    Private,
    /// An empty folder.
    Empty,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Inputs {
    pub source: bool,
    pub caches: CacheUse,
    /// A file to add to the source, and its text.
    pub planted: Option<(WorkPath, String)>,
    /// Files to remove from the source first.
    pub stale: Vec<WorkPath>,
}

/// What is collected from the sandbox, besides the logs.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Outputs {
    /// What the step's script wrote: the trace, or what it found out about the target.
    pub script_files: bool,
    pub files: Vec<WorkPath>,
    /// Patterns for more files that the step must write.
    pub globs: Vec<Glob>,
    pub artifacts: Vec<Glob>,
    /// Which source files the step changed.
    pub changes: bool,
}

impl Outputs {
    pub fn reads_workspace(&self) -> bool {
        self.changes
            || !self.files.is_empty()
            || !self.globs.is_empty()
            || !self.artifacts.is_empty()
    }
}

/// The job's steps, in order. `profiler_help` is its target's `rocprofv3 --help`, if that is known.
pub fn steps(job: &Job, profiler_help: &str) -> Vec<Step> {
    if job.setup().is_some() {
        return setup_steps(job);
    }
    let main = main_step(job, profiler_help);
    let again = |role, when| Step {
        role,
        when,
        profiler: None,
        report: None,
        inputs: Inputs { caches: CacheUse::Private, ..main.inputs.clone() },
        outputs: Outputs::default(),
        ..main.clone()
    };
    let mut steps = vec![main.clone()];
    if job.probe().is_some() {
        steps.push(again(Role::Unprofiled, When::MainFailed));
    }
    if !job.work.wrap.is_empty() {
        steps.push(Step {
            command: search_for_program(job),
            ..again(Role::FindProgram, When::MainExitedBadly)
        });
    }
    if job.excuses_tests()
        && let TestCommand::Program(program) = TestCommand::of(&job.work.run)
    {
        steps.push(Step {
            command: identify_program(&program),
            ..again(Role::IdentifyProgram, When::MainExited)
        });
    }
    for (number, (path, text)) in (1..).zip(&job.work.canaries) {
        let planting = |mut step: Step, text: &str| {
            // A test that may fail anyway must not be taken for a rejection.
            if job.excuses_tests() {
                step.outputs =
                    Outputs { script_files: main.outputs.script_files, ..test_report(job) };
            }
            step.inputs.planted = Some((path.clone(), text.into()));
            step
        };
        steps.push(planting(again(Role::Canary(number), When::MainExited), text));
        steps.push(planting(again(Role::EmptyCanary(number), When::MainExitedBadly), ""));
    }
    if let Some(baseline) = job.baseline_job() {
        if job.takes_rounds() {
            steps.push(round_step(baseline, "", Role::BaselineRound(1)));
            steps.push(round_step(job, profiler_help, Role::Round(1)));
        }
        if job.compares_arrays() {
            steps.extend([1, 2].map(|number| baseline_run_step(baseline, "", number)));
        }
    }
    steps
}

/// A wrapper that cannot start a program may exit 1, as the program itself might have. This command
/// succeeds only if the wrapper works, and the program is there to be run.
fn search_for_program(job: &Job) -> Vec<String> {
    let script = r#"case $0 in */*) [ -f "$0" ] && [ -x "$0" ] ;; *) command -v "$0" ;; esac"#;
    let mut command = job.work.wrap.clone();
    command.extend(["sh", "-c", script].map(String::from));
    if let Some(program) = job.work.run.first() {
        command.push(program.clone());
    }
    command
}

/// ROCm 7's CSV leaves out dynamic LDS, so a bound on that is judged on rocpd. A `report` tool may
/// rely on CSV, so it gets both. With a profiler's extras the choice stays the user's.
fn invocation(job: &Job, profiler_help: &str) -> Option<Invocation> {
    let mut profile = job.work.profile.clone()?;
    let is_plain = profile == Profile { hip_trace: profile.hip_trace, ..Profile::default() };
    let offers_rocpd = profiler::is_offered(TraceFormat::Rocpd, profiler_help) == Some(true);
    if job.bounds_lds() && is_plain && offers_rocpd {
        if job.work.report.is_some() {
            return Some(Invocation::new(&profile, profiler_help).with_rocpd_too());
        }
        profile.format = Some(TraceFormat::Rocpd);
    }
    Some(Invocation::new(&profile, profiler_help))
}

/// Prints which test framework a compiled program was built with, and nothing for a script.
fn identify_program(program: &str) -> Vec<String> {
    let script = r#"file=$(command -v "$0") && head -c 4 "$file" | grep -q ELF || exit 0
if grep -qF -e '[==========]' -e libgtest "$file"; then echo googletest
elif grep -qF -e 'is a Catch' -e libCatch2 "$file"; then echo catch2
fi"#;
    ["sh", "-c", script, program].map(String::from).into()
}

/// What a step keeps of the gate's own test report.
fn test_report(job: &Job) -> Outputs {
    let mut outputs = Outputs::default();
    if let Some(junit) = job.gate().and_then(|gate| gate.expect.junit.as_ref()) {
        outputs.files.push(job.work.in_workdir(&junit.path));
        outputs.globs = job.work.other_places(&junit.path);
    }
    outputs
}

/// The job's command once more, for its trace, its output and any test report.
pub fn round_step(job: &Job, profiler_help: &str, role: Role) -> Step {
    let main = main_step(job, profiler_help);
    let outputs = Outputs { script_files: main.outputs.script_files, ..test_report(job) };
    Step { role, when: When::InRounds, report: None, outputs, ..main }
}

/// A baseline's command, for the files that it must write.
pub fn baseline_run_step(baseline: &Job, profiler_help: &str, number: usize) -> Step {
    let mut step = main_step(baseline, profiler_help);
    step.outputs.artifacts.clear();
    step.outputs.changes = false;
    Step { role: Role::BaselineRun(number), when: When::MainSucceeded, report: None, ..step }
}

pub fn main_step(job: &Job, profiler_help: &str) -> Step {
    let work = &job.work;
    let asks = RunnerAsks::of(job);
    Step {
        role: Role::Main,
        when: When::Always,
        command: [&work.wrap[..], &work.run, &asks.flags].concat(),
        workdir: work.workdir.clone(),
        profiler: invocation(job, profiler_help),
        report: work.report.clone(),
        env: work.env.clone(),
        target: StepTarget::of(job),
        timeout: work.timeout,
        gpu: work.device().cloned(),
        emulated: work.emulated,
        inputs: Inputs { source: true, stale: work.outputs.clone(), ..Inputs::default() },
        outputs: Outputs {
            script_files: work.profile.is_some() || !asks.is_empty(),
            files: work.outputs.clone(),
            globs: work.output_globs.clone(),
            artifacts: work.artifacts.clone(),
            changes: job.gate().is_some(),
        },
        asks,
    }
}

/// A script of probegate's own, with the variables of the target of `like`, and none of the source.
pub fn helper_step(like: &Step, script: &str, timeout: Time) -> Step {
    Step {
        role: Role::Main,
        when: When::Always,
        command: ["sh", "-c", script].map(String::from).into(),
        workdir: None,
        profiler: None,
        report: None,
        env: like.target.env.clone(),
        target: like.target.clone(),
        asks: RunnerAsks::default(),
        timeout,
        gpu: None,
        emulated: like.emulated,
        inputs: Inputs { caches: CacheUse::Empty, ..Inputs::default() },
        outputs: Outputs::default(),
    }
}

/// The `prepare` of the job's target.
pub fn prepare_step(job: &Job) -> Option<Step> {
    let prepare = job.work.prepare.clone()?;
    Some(Step {
        role: Role::Prepare,
        when: When::Always,
        command: prepare.run,
        workdir: None,
        profiler: None,
        report: None,
        env: prepare.env,
        target: StepTarget::of(job),
        asks: RunnerAsks::default(),
        timeout: prepare.timeout,
        gpu: prepare.gpu,
        emulated: job.work.emulated,
        inputs: Inputs { source: true, ..Inputs::default() },
        outputs: Outputs { changes: true, ..Outputs::default() },
    })
}

fn setup_steps(job: &Job) -> Vec<Step> {
    let Some(setup) = job.setup() else { return Vec::new() };
    // Every target records its ROCm version. If nothing depends on that, it gets no step of its own.
    let inspector =
        if setup.profiler || setup.reads_version { Role::Inspect } else { Role::ExitControl };
    let step = |role, command: &[&str], profiled: bool| {
        // A wrapper may lose a status, so the controls go through it.
        let wrap = if role == Role::Inspect { &[] } else { &job.work.wrap[..] };
        // The wrapper may be in the workspace, and `prepare` may have put ROCm there.
        let needs_rocm = role != Role::ExitControl;
        let needs_builds = !wrap.is_empty() || (needs_rocm && job.work.prepare.is_some());
        let caches = if needs_builds { CacheUse::Private } else { CacheUse::Empty };
        // `ROCM_PATH` may lead into the source.
        let source = needs_builds || role == Role::Inspect;
        Step {
            role,
            command: wrap.iter().cloned().chain(command.iter().map(|&word| word.into())).collect(),
            profiler: if profiled { Some(Invocation::default()) } else { None },
            gpu: if profiled { job.work.device().cloned() } else { None },
            inputs: Inputs { source, caches, ..Inputs::default() },
            outputs: Outputs { script_files: role == inspector, ..Outputs::default() },
            ..main_step(job, "")
        }
    };
    let failing = ["sh", "-c", &format!("exit {CONTROL_STATUS}")];
    let mut steps = Vec::new();
    if let Some(prepare) = prepare_step(job) {
        steps.push(prepare);
    }
    if inspector == Role::Inspect {
        // Only a real start loads the profiler's libraries; --help is plain Python.
        steps.push(step(Role::Inspect, &["true"], setup.profiler));
    }
    if setup.gates {
        steps.push(step(Role::ExitControl, &failing, false));
    }
    if setup.profiler {
        steps.push(step(Role::ProfiledExitControl, &failing, true));
    }
    steps
}
