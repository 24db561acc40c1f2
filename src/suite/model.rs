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
    /// The version of this format, which is 1.
    pub version: u32,
    /// The suite's name in reports; `probegate` by default.
    pub name: Option<String>,
    /// The folder that each job gets a copy of; the suite's own by default.
    #[serde(default = "here")]
    pub source: PathBuf,
    /// Also copy `.git`, which pre-commit needs. The source must be a clone, not a worktree.
    #[serde(default)]
    pub with_git: bool,
    /// Files and folders to copy although git ignores them.
    #[serde(default)]
    pub include: Vec<Glob>,
    /// Variables for every job. A target's `env` wins over these, and a job's wins over both.
    #[serde(default)]
    pub env: Map<EnvValue>,
    /// Values for `${{ vars.NAME }}`, which `--set` replaces.
    #[serde(default)]
    #[expect(dead_code, reason = "expansion takes it out; it is here for the schema")]
    vars: Map<Var>,
    /// The default architecture, and the GPUs that each probe gets.
    #[serde(default)]
    pub gpu: GpuRequest,
    /// What probes ask rocprofv3 to write. By default it is CSV if that is offered.
    pub trace_format: Option<TraceFormat>,
    /// Limits on what a job may leave.
    #[serde(default)]
    pub limits: Limits,
    /// The places where jobs run. Each has exactly one of `build`, `image` and `host`.
    pub targets: Map<Target>,
    /// Workloads that run under rocprofv3, on every target.
    #[serde(default)]
    pub probes: Map<Probe>,
    /// Plain commands that run on every target.
    #[serde(default)]
    pub gates: Map<Gate>,
}

fn here() -> PathBuf {
    ".".into()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GpuRequest {
    /// An architecture such as gfx942. At the top or on a target, it may be a list.
    #[schemars(extend("type" = ["string", "array"], "items" = { "type": "string" }))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arch: Option<String>,
    /// How many GPUs; 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<usize>,
    /// Skip the job on a runner with too few GPUs. A runner with none is still at fault.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The most that is kept of each log, from its start and its end; 64m by default.
    pub log: Size,
    /// The most that one command may leave to collect, or the job is red; 8g by default.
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
    /// The ROCm version that it must have. 6.4 matches 6.4.1, but not 6.40.
    #[schemars(extend("type" = ["string", "number"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rocm: Option<String>,
    /// Build an image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
    /// Use this image, and pull it if it is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Run on the machine itself, with no container.
    pub host: bool,
    /// The folder that `--recorded` judges, with a folder for each probe's trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded: Option<PathBuf>,
    /// Settings that mean what they do for `docker run`.
    pub container: Container,
    /// Variables for its jobs. `ROCR_VISIBLE_DEVICES` is refused, since probegate assigns GPUs.
    pub env: Map<EnvValue>,
    /// Replaces the suite's `gpu`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuRequest>,
    /// A command that runs once. Every job starts from what it left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prepare: Option<Prepare>,
    /// Folders that outlive the run.
    pub caches: Map<CachePlace>,
    /// Replaces the suite's `trace_format`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_format: Option<TraceFormat>,
    /// Its GPUs are an emulator's, so no device is looked for or passed. `gpu.count` says how many
    /// the emulator provides.
    pub emulated: bool,
    /// A command to put before each job's, but not before `prepare`. It must return the job's exit
    /// status. Write its paths in full.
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
    /// The program and its arguments.
    #[schemars(extend("items" = { "type": ["string", "number", "boolean"] }))]
    pub run: Vec<String>,
    /// The only source files that affect it. Without this key, it runs every time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Vec<Glob>>,
    /// How long it may take; 1h by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Time>,
    /// Variables to add to the target's.
    #[serde(default)]
    pub env: Map<EnvValue>,
    /// The GPUs that it needs; none by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuRequest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Build {
    /// The folder that the build can copy from; the suite's own by default.
    pub context: PathBuf,
    /// Its path from the context; `Dockerfile` by default.
    pub dockerfile: PathBuf,
    /// Build arguments.
    pub args: Map<String>,
    /// The stage to build; the last by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The network of its `RUN` steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    /// How long the build may take; 2h by default.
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
    /// The network to join, such as `none` or `host`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    /// The size of `/dev/shm`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shm: Option<Size>,
    /// The user to run as.
    #[schemars(extend("type" = ["string", "integer"]))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// A source is a path, which may begin with `~` or `./`, or a bare word that names a volume.
    pub mounts: Vec<Mount>,
    /// Devices other than GPUs, each as `HOST[:CONTAINER[:rwm]]`.
    pub devices: Vec<String>,
    /// Capabilities to add.
    pub cap_add: Vec<String>,
    /// Security options.
    pub security_opt: Vec<String>,
    /// Resource limits, such as `memlock`.
    pub ulimits: Map<Ulimit>,
    /// The memory limit, with no swap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    /// The IPC mode, such as `host`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipc: Option<String>,
    /// Run a privileged container, which can open every GPU.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub privileged: bool,
    /// The most processes, or -1 for no limit.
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
    /// The program and its arguments. No shell reads them, so for pipes write `[sh, -ec, SCRIPT]`.
    #[schemars(extend("items" = { "type": ["string", "number", "boolean"] }))]
    pub run: Vec<String>,
    /// Makes one job for each combination of these values, which it uses as `${{ matrix.KEY }}`.
    #[serde(default)]
    #[expect(dead_code, reason = "expansion takes it out; it is here for the schema")]
    matrix: Map<Axis>,
    /// Combinations of the matrix to leave out, such as `{ dtype: fp8, n: 1 }`.
    #[serde(default)]
    #[schemars(with = "Vec<Map<serde_json::Value>>")]
    #[expect(dead_code, reason = "expansion takes it out; it is here for the schema")]
    exclude: Vec<Map<String>>,
    /// The targets that have this job; all of them by default.
    pub targets: Option<Vec<String>>,
    /// Names by which `--tag` and `--skip-tag` select it.
    #[serde(default)]
    pub tags: Vec<String>,
    /// The folder that the command starts in; the top of the source by default.
    #[serde(default)]
    pub workdir: WorkFolder,
    /// Files and folders to keep, however the job ends. A glob may match nothing.
    #[serde(default)]
    pub artifacts: Vec<Glob>,
    /// How long it may take; 10m by default.
    pub timeout: Option<Time>,
    /// Its own GPUs. A gate gets none without this key.
    pub gpu: Option<GpuRequest>,
    /// Variables to add to the target's.
    #[serde(default)]
    pub env: Map<EnvValue>,
    /// Compare it with the same job on another target.
    pub baseline: Option<BaselineExpect>,
    /// The reason why it does not run.
    pub skip: Option<String>,
    /// The first ROCm release that it applies to.
    pub since: Option<Release>,
    /// Checks or tests that are known to fail, each with its reason.
    #[serde(default)]
    pub xfail: Map<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Probe {
    #[schemars(flatten)]
    pub common: Common,
    /// What its trace and output must show.
    #[serde(default)]
    pub expect: ProbeExpect,
    /// Exceptions for one target.
    #[serde(default)]
    pub per_target: Map<Exception<ProbeExpect>>,
    /// The whole message of the roctx ranges to scope by. With no region, counts cover the whole
    /// trace.
    pub region: Option<String>,
    /// A pattern for the whole message, in place of `region`.
    pub region_regex: Option<Pattern>,
    /// Whose launches count as inside. The default is any thread's, since PyTorch's backward pass
    /// runs in another.
    #[serde(default)]
    pub threads: Threads,
    /// No dispatch is expected outside the region.
    #[serde(default)]
    pub all_inside: bool,
    /// False if the workload does not use HIP.
    #[serde(default = "yes")]
    pub hip_trace: bool,
    /// False if it has no recording, so that `--recorded` leaves it out.
    #[serde(default = "yes")]
    pub recorded: bool,
    /// The reason why a process may start HIP and leave no trace.
    pub accept_lost: Option<String>,
    /// Replaces the target's `trace_format`.
    pub trace_format: Option<TraceFormat>,
    /// A tool of your own, whose first line must be a header that agrees with the trace.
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
    /// What it must write or print.
    #[serde(default)]
    pub expect: GateExpect,
    /// Exceptions for one target.
    #[serde(default)]
    pub per_target: Map<Exception<GateExpect>>,
    /// The contents of a bad file, by its path from the top of the source.
    #[serde(default)]
    pub canaries: IndexMap<WorkPath, String>,
    /// Tests that may pass or fail, each with its reason. `*` stands for any text, and `?` for one
    /// character.
    #[serde(default)]
    pub flaky: Map<String>,
    /// The reason why nothing shows that this gate can fail.
    pub unproven: Option<String>,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(bound = "E: JsonSchema + Default", rename = "Exception{E}")]
pub struct Exception<E> {
    /// The reason why it does not run here.
    pub skip: Option<String>,
    /// Checks that are known to fail here, each with its reason.
    pub xfail: Map<String>,
    /// Replaces the job's expectations, check by check.
    pub expect: E,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    /// Its command, in which `{trace}` stands for a copy of the trace's folder.
    pub run: Vec<String>,
}
