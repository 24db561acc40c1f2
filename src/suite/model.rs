//! The types of the suite file, as it is written. `typed` fills them in, and `resolve` turns them
//! into jobs. Doc comments here become the JSON Schema's descriptions.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::expect::{BaselineExpect, GateExpect, ProbeExpect};
use super::glob::Glob;
use super::matrix::Axis;
use super::mount::{CachePlace, Mount, WORKSPACE};
use super::names::Map;
use super::profiling::{Attach, Counters, ThreadTrace, TraceFormat};
use super::release::Release;
use super::shapes::EnvValue;
use super::values::{Pattern, Size, Time, Ulimit, WorkFolder, WorkPath};
use super::vars::Var;
use crate::trace::Threads;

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
    /// What probes ask rocprofv3 to write. By default CSV where that is offered, and else rocpd.
    pub trace_format: Option<TraceFormat>,
    /// Caps on what a job may leave.
    #[serde(default)]
    pub limits: Limits,
    /// Where jobs run.
    pub targets: Map<Target>,
    /// Workloads that run under rocprofv3.
    #[serde(default)]
    pub probes: Map<Probe>,
    /// Plain commands.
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
    /// On a runner with fewer, skip the job and say so. The runner must still have one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The size of each log; 64m by default.
    pub log: Size,
    /// The size of all the files that are collected from one step of a job; 8g by default.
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
    /// In place of the suite's `trace_format`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_format: Option<TraceFormat>,
    /// Its GPUs are an emulator's: no device is looked for, leased or passed.
    pub emulated: bool,
    /// Put before each job's command, inside the profiler's.
    #[schemars(extend("items" = { "type": ["string", "number", "boolean"] }))]
    pub wrap: Vec<String>,
    #[serde(skip)]
    pub lineage: Lineage,
}

/// Where an expanded target came from. `expand` fills this in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lineage {
    /// Its name in the file.
    pub declared: String,
    /// The index of the variant of the suite that holds its jobs.
    pub variant: usize,
    /// It is there for one architecture, so it leaves out the jobs that ask for another.
    pub is_bound: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prepare {
    /// The program and its arguments. No shell reads them.
    #[schemars(extend("items" = { "type": ["string", "number", "boolean"] }))]
    pub run: Vec<String>,
    /// The only source files that affect it. Later runs reuse its result until one of them changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Vec<Glob>>,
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
    /// The network of its RUN steps, as for `docker build --network`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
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
            network: None,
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
    /// The container then sees every GPU, so a job is held to its own by ROCR_VISIBLE_DEVICES.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub privileged: bool,
    /// -1 for no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pids_limit: Option<i64>,
    /// More groups for the job's user, by name or number.
    #[schemars(extend("items" = { "type": ["string", "integer"] }))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub group_add: Vec<String>,
}

impl Container {
    /// The keys that the suite sets.
    pub fn keys_in_use(&self) -> Vec<&'static str> {
        // Every field is named, so that a new key must be listed here. A back end that does not
        // support it would otherwise ignore it silently.
        let Self {
            network,
            shm,
            user,
            mounts,
            devices,
            cap_add,
            security_opt,
            ulimits,
            memory,
            ipc,
            privileged,
            pids_limit,
            group_add,
        } = self;
        let keys = [
            ("network", network.is_some()),
            ("shm", shm.is_some()),
            ("user", user.is_some()),
            ("mounts", !mounts.is_empty()),
            ("devices", !devices.is_empty()),
            ("cap_add", !cap_add.is_empty()),
            ("security_opt", !security_opt.is_empty()),
            ("ulimits", !ulimits.is_empty()),
            ("memory", memory.is_some()),
            ("ipc", ipc.is_some()),
            ("privileged", *privileged),
            ("pids_limit", pids_limit.is_some()),
            ("group_add", !group_add.is_empty()),
        ];
        keys.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| key).collect()
    }

    /// The paths of the workspace at which something is mounted.
    pub fn mounted_in_workspace(&self) -> Vec<PathBuf> {
        let places = self.mounts.iter().map(Mount::place);
        places.filter_map(|place| Some(place.strip_prefix(WORKSPACE).ok()?.to_owned())).collect()
    }
}

// The keys that probes and gates both have. `typed` reads them from among the job's own.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Common {
    /// The program and its arguments. No shell reads them.
    #[schemars(extend("items" = { "type": ["string", "number", "boolean"] }))]
    pub run: Vec<String>,
    /// One job for each combination of these values, as `${{ matrix.KEY }}`.
    #[serde(default)]
    #[expect(dead_code, reason = "expansion takes it out; it is here for the schema")]
    matrix: Map<Axis>,
    /// Combinations of the matrix to leave out. Each names some keys, and their values.
    #[serde(default)]
    #[schemars(with = "Vec<Map<serde_json::Value>>")]
    #[expect(dead_code, reason = "expansion takes it out; it is here for the schema")]
    exclude: Vec<Map<String>>,
    /// The targets that have this job; all of them by default.
    pub targets: Option<Vec<String>>,
    /// Names by which --tag and --skip-tag select it.
    #[serde(default)]
    pub tags: Vec<String>,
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
    /// Compare it with the same job on another target.
    pub baseline: Option<BaselineExpect>,
    /// Why it does not run on any target.
    pub skip: Option<String>,
    /// The first ROCm release that it applies to. On an earlier one it is skipped.
    pub since: Option<Release>,
    /// Checks that are known to fail on every target, each with its reason.
    #[serde(default)]
    pub xfail: Map<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Probe {
    #[schemars(flatten)]
    pub common: Common,
    #[serde(default)]
    pub expect: ProbeExpect,
    /// Exceptions, by target.
    #[serde(default)]
    pub per_target: Map<Exception<ProbeExpect>>,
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
    /// In place of its target's `trace_format`.
    pub trace_format: Option<TraceFormat>,
    /// Another tool, whose header is audited.
    pub report: Option<Report>,
    /// Collect hardware counters.
    pub counters: Option<Counters>,
    /// Collect a thread trace.
    pub thread_trace: Option<ThreadTrace>,
    /// Start the workload alone, then attach to it and detach.
    pub attach: Option<Attach>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gate {
    #[schemars(flatten)]
    pub common: Common,
    #[serde(default)]
    pub expect: GateExpect,
    /// Exceptions, by target.
    #[serde(default)]
    pub per_target: Map<Exception<GateExpect>>,
    /// Files by path. Each is planted alone, and the gate must reject it by name.
    #[serde(default)]
    pub canaries: IndexMap<WorkPath, String>,
    /// Test cases that may pass or fail, each with its reason. `*` stands for any text.
    #[serde(default)]
    pub flaky: Map<String>,
    /// Why nothing shows that this gate can fail. Every report says so.
    pub unproven: Option<String>,
}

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

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    /// `{trace}` stands for the trace's folder.
    pub run: Vec<String>,
}
