//! The suite file, as it is written. Doc comments here become the JSON Schema's descriptions.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::mount::{Mount, WORKSPACE};
use super::shapes::{Bounds, Count, EnvValue, Sought};
use super::values::{Iterations, Pattern, Size, Time, Ulimit, WorkPath};
use crate::trace::Threads;

use super::Glob;
use super::expand::Lineage;
use super::matrix::Axis;
use super::mount::CachePlace;
use super::values::WorkFolder;
use super::vars::Var;

pub type Map<T> = IndexMap<String, T>;

/// A probegate suite. Paths are relative to this file.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("patternProperties" = { "^x-": { "description": "Ignored; a place for anchors." } }))]
pub struct Suite {
    /// The version of this format: 1.
    pub version: u32,
    /// The name in reports.
    pub name: Option<String>,
    /// The folder that is copied to /workspace, less ignored files and run folders.
    #[serde(default = "here")]
    pub source: PathBuf,
    /// Also copy .git.
    #[serde(default)]
    pub with_git: bool,
    /// Ignored files and folders to copy all the same.
    #[serde(default)]
    pub include: Vec<Glob>,
    /// Variables for every job, under its target's and its own.
    #[serde(default)]
    pub env: Map<EnvValue>,
    /// Values for `${{ vars.NAME }}`. `--set NAME=VALUE` wins.
    #[serde(default)]
    #[expect(dead_code, reason = "expansion takes it out; it is here for the schema")]
    vars: Map<Var>,
    /// The GPUs that each probe gets.
    #[serde(default)]
    pub gpu: GpuRequest,
    /// Caps on what a job may leave.
    #[serde(default)]
    pub limits: Limits,
    /// Where jobs run.
    pub targets: Map<Target>,
    /// Workloads that run under rocprofv3, on every target.
    #[serde(default)]
    pub probes: Map<Probe>,
    /// Plain commands, run on every target.
    #[serde(default)]
    pub gates: Map<Gate>,
}

fn here() -> PathBuf {
    ".".into()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GpuRequest {
    /// Such as gfx942. A list, at the top or on a target, gives the target once for each. A job's
    /// own `gpu` takes its target's if it leaves this out.
    #[schemars(extend("type" = ["string", "array"], "items" = { "type": "string" }))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arch: Option<String>,
    /// How many; 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<usize>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The size of each log; 64m by default.
    pub log: Size,
    /// The size of all the files that one job hands back; 8g by default.
    pub evidence: Size,
}

impl Default for Limits {
    fn default() -> Self {
        Self { log: Size(64 << 20), evidence: Size(8 << 30) }
    }
}

/// It has one of `build`, `image` and `host`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Target {
    /// The ROCm that it must hold: 6.4 matches 6.4.1, never 6.40.
    #[schemars(extend("type" = ["string", "number"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rocm: Option<String>,
    /// Build an image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
    /// Use this image, and pull it if it is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Run on this machine, with no container.
    pub host: bool,
    /// For --recorded: a folder that holds each probe's trace in a folder of the probe's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded: Option<PathBuf>,
    /// Settings for each job's container.
    pub container: Container,
    /// Variables for each job.
    pub env: Map<EnvValue>,
    /// In place of the suite's `gpu`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuRequest>,
    /// A command that runs once. Every job starts from what it left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prepare: Option<Prepare>,
    /// Folders that outlive the run: a name for each, and its place where jobs run.
    pub caches: Map<CachePlace>,
    #[serde(skip)]
    pub lineage: Lineage,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prepare {
    /// The program and its arguments. No shell reads them.
    #[schemars(extend("items" = { "type": ["string", "number", "boolean"] }))]
    pub run: Vec<String>,
    /// 1h by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Time>,
    /// Added to the target's variables.
    #[serde(default)]
    pub env: Map<EnvValue>,
    /// It has no GPU unless it asks for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuRequest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Build {
    /// The folder to build in.
    pub context: PathBuf,
    /// From the context.
    pub dockerfile: PathBuf,
    /// Build arguments.
    pub args: Map<String>,
    /// The stage to build; the last by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// For the whole build; 2h by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Time>,
}

impl Default for Build {
    fn default() -> Self {
        Self {
            context: here(),
            dockerfile: "Dockerfile".into(),
            args: Map::new(),
            target: None,
            timeout: None,
        }
    }
}

/// Each key means what `docker run`'s flag of that name does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Container {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    /// The size of /dev/shm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shm: Option<Size>,
    #[schemars(extend("type" = ["string", "integer"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// A SOURCE that begins with ~ is in your home folder.
    pub mounts: Vec<Mount>,
    /// Devices other than GPUs; each is HOST, HOST:CONTAINER or HOST:CONTAINER:rwm.
    pub devices: Vec<String>,
    pub cap_add: Vec<String>,
    pub security_opt: Vec<String>,
    pub ulimits: Map<Ulimit>,
    /// With no swap beyond it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipc: Option<String>,
}

impl Container {
    /// The paths of the workspace at which something is mounted.
    pub fn mounted_in_workspace(&self) -> Vec<PathBuf> {
        let places = self.mounts.iter().map(Mount::place);
        places.filter_map(|place| Some(place.strip_prefix(WORKSPACE).ok()?.to_owned())).collect()
    }
}

/// Declares a kind of job, with the keys that every job has. `flatten` would do it too, but it
/// accepts unknown keys and loses line numbers.
macro_rules! job {
    ($name:ident expects $expect:ident { $($own:tt)* }) => {
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The program and its arguments. No shell reads them.
            #[schemars(extend("items" = { "type": ["string", "number", "boolean"] }))]
            pub run: Vec<String>,
            /// One job for each combination of these values, as `${{ matrix.KEY }}`.
            #[serde(default)]
            #[expect(dead_code, reason = "expansion takes it out; it is here for the schema")]
            matrix: Map<Axis>,
            /// The folder of the source that the command starts in.
            #[serde(default)]
            pub workdir: WorkFolder,
            /// Files and folders to keep, however the job ends. None need be there.
            #[serde(default)]
            pub artifacts: Vec<Glob>,
            /// 10m by default.
            pub timeout: Option<Time>,
            /// This job's GPUs.
            pub gpu: Option<GpuRequest>,
            /// Added to the target's variables.
            #[serde(default)]
            pub env: Map<EnvValue>,
            #[serde(default)]
            pub expect: $expect,
            /// Why it does not run on any target.
            pub skip: Option<String>,
            /// Checks that are known to fail on every target, each with its reason.
            #[serde(default)]
            pub xfail: Map<String>,
            /// Exceptions, by target.
            #[serde(default)]
            pub per_target: Map<Exception<$expect>>,
            $($own)*
        }
    };
}

job! { Probe expects ProbeExpect {
    /// The whole message of the roctx ranges to scope by.
    pub region: Option<String>,
    /// A pattern for the whole message, in place of `region`.
    pub region_regex: Option<Pattern>,
    /// Whose launches count as inside.
    #[serde(default)]
    pub threads: Threads,
    /// Every dispatch is expected inside the region.
    #[serde(default)]
    pub all_inside: bool,
    /// False if the workload does not use HIP.
    #[serde(default = "yes")]
    pub hip_trace: bool,
    /// False if it has no recording.
    #[serde(default = "yes")]
    pub recorded: bool,
    /// Why a process may start HIP and leave no trace. Every report names those that did.
    pub accept_lost: Option<String>,
    /// Another tool, whose header is audited.
    pub report: Option<Report>,
    /// Collect hardware counters.
    pub counters: Option<Counters>,
    /// Collect a thread trace.
    pub thread_trace: Option<ThreadTrace>,
    /// Start the workload alone, then attach to it and detach.
    pub attach: Option<Attach>,
}}

job! { Gate expects GateExpect {
    /// Files by path. Each is planted alone, and the gate must reject it by name.
    #[serde(default)]
    pub canaries: IndexMap<WorkPath, String>,
    /// Why nothing shows that this gate can fail. Every report says so.
    pub unproven: Option<String>,
}}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(bound = "E: JsonSchema + Default", rename = "Exception{E}")]
pub struct Exception<E> {
    /// Why it does not run here.
    pub skip: Option<String>,
    /// Checks that are known to fail here, each with its reason.
    pub xfail: Map<String>,
    /// Replaces the job's expectations, check by check.
    pub expect: E,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProbeExpect {
    /// Dispatches inside the region.
    pub dispatches: Option<Count>,
    /// Ranges that match the region.
    pub ranges: Option<Count>,
    /// Processes that dispatched a kernel.
    pub processes: Option<Count>,
    pub kernels: Map<KernelExpect>,
    /// The range of each counter's values.
    pub counters: Map<Bounds<f64>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KernelExpect {
    /// Searched for in each kernel's name.
    #[serde(rename = "match")]
    pub pattern: Pattern,
    pub inside: Option<Count>,
    pub outside: Option<Count>,
    /// It must never run. The value is an example name that `match` would catch.
    pub absent: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    /// `{trace}` stands for the trace's folder.
    pub run: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Counters {
    pub pmc: Passes,
    /// Only kernels whose name matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernels: Option<Pattern>,
    /// Only these launches of each kernel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iterations: Option<Iterations>,
}

/// Counter names; or a list of such lists, for each of which the workload runs once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write [A, B] for one pass, or [[A], [B]] for several")]
pub enum Passes {
    One(Vec<String>),
    Several(Vec<Vec<String>>),
}

impl Passes {
    pub fn each(&self) -> &[Vec<String>] {
        match self {
            Self::One(names) => std::slice::from_ref(names),
            Self::Several(passes) => passes,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ThreadTrace {
    /// Only kernels whose name matches.
    pub kernels: Option<Pattern>,
    /// Only these launches of each kernel; the first by default.
    pub iterations: Option<Iterations>,
    pub resource_mode: Option<ResourceMode>,
    /// The folder that holds the decoder library, where the job runs.
    pub library_path: Option<String>,
}

impl ThreadTrace {
    pub fn launches(&self) -> Iterations {
        self.iterations.clone().unwrap_or(Iterations::only(1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ResourceMode {
    Default,
    Hsa,
    CodeObject,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    /// How long the workload runs alone first.
    pub after: Time,
    /// How long the profiler stays attached.
    pub duration: Time,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GateExpect {
    /// A JUnit report that the gate writes; its cases join ours.
    pub junit: Option<JunitExpect>,
    /// The first kernel report on stdout has a scoped header.
    pub header: Option<HeaderExpect>,
    /// Stdout and stderr together.
    pub output: Option<OutputExpect>,
    /// Whole flags in a help text.
    pub flags: Option<FlagsExpect>,
    /// Files that this job writes, none of them empty. A glob must match at least one.
    pub files: Option<Vec<WorkPath>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JunitExpect {
    pub path: WorkPath,
    /// 1 by default.
    pub min_passed: Option<usize>,
    /// No limit by default.
    pub max_skipped: Option<usize>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HeaderExpect {
    pub region: String,
    /// Every dispatch is expected inside the region.
    #[serde(default)]
    pub all_inside: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OutputExpect {
    pub matches: Vec<Sought>,
    pub lacks: Vec<Sought>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FlagsExpect {
    pub has: Vec<String>,
    pub lacks: Vec<String>,
}
