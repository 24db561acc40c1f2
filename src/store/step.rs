//! Defines the record of one step: why it ran, how it ended, and which files it left. It is part of
//! the job's `record`, and checks find their evidence through it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use super::JobFolder;

/// What a health check said of a step's GPUs, after the step hung or met a GPU fault.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum GpuHealth {
    Passed,
    Failed,
    /// They passed just before the job and failed after it, so the job is what hangs them.
    BrokenByTheJob,
    /// The check failed in this target and passed in another, so the image is broken.
    BrokenImage,
    /// The check failed, and has never been seen to pass in this target.
    Unconfirmed,
    /// The target has nothing that launches a kernel to check a GPU with.
    Unknown,
}

/// Why a step is run. Checks find their evidence by it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A target's `prepare`, from whose result its other steps start.
    Prepare,
    /// Reads the ROCm version, and tries the profiler.
    Inspect,
    /// A command that fails, to show that a failure's status reaches us.
    ExitControl,
    /// The same, under the profiler.
    ProfiledExitControl,
    Main,
    /// A failed probe's command, with no profiler.
    Unprofiled,
    /// Looks for the program of a command that failed, through the target's `wrap`.
    FindProgram,
    /// Says whether the job's program is a compiled test runner.
    IdentifyProgram,
    /// A gate's command with its nth canary planted, counting from 1.
    Canary(usize),
    /// The same with that file empty, for a gate that fails even on the clean source.
    EmptyCanary(usize),
    /// A probe's command once more, to time it for the nth time.
    Round(usize),
    /// The same on its baseline's target.
    BaselineRound(usize),
    /// The nth of the two runs of a job's baseline whose arrays are kept.
    BaselineRun(usize),
    /// An interactive shell, which leaves no record.
    Shell,
}

impl Role {
    /// The others run only our own commands, which write in no mount.
    pub fn runs_the_users_command(self) -> bool {
        !matches!(
            self,
            Self::Inspect
                | Self::ExitControl
                | Self::ProfiledExitControl
                | Self::FindProgram
                | Self::IdentifyProgram
        )
    }

    /// Where the step's files go within the job's folder; empty or with a final slash.
    pub fn folder(self) -> String {
        match self {
            Self::Inspect | Self::Main => String::new(),
            _ => format!("{self}/"),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prepare => f.write_str("prepare"),
            Self::Inspect => f.write_str("inspect"),
            Self::ExitControl => f.write_str("exit-control"),
            Self::ProfiledExitControl => f.write_str("profiled-exit-control"),
            Self::Main => f.write_str("main"),
            Self::Unprofiled => f.write_str("unprofiled"),
            Self::FindProgram => f.write_str("find-program"),
            Self::IdentifyProgram => f.write_str("identify-program"),
            Self::Canary(number) => write!(f, "canary-{number}"),
            Self::EmptyCanary(number) => write!(f, "empty-canary-{number}"),
            Self::Round(number) => write!(f, "round-{number}"),
            Self::BaselineRound(number) => write!(f, "baseline-round-{number}"),
            Self::BaselineRun(number) => write!(f, "baseline-run-{number}"),
            Self::Shell => f.write_str("shell"),
        }
    }
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Code(i64),
    Timeout,
    OutOfMemory,
    /// It hung after an abort under the profiler, so we stopped it.
    HungAfterAbort,
}

impl Ending {
    pub const SUCCESS: Self = Self::Code(0);

    pub fn signal(self) -> Option<i64> {
        if let Self::Code(code @ 129..=192) = self { Some(code - 128) } else { None }
    }

    /// A shell's way to say that it found no such program, or could not run it.
    pub fn is_failure_to_start(self) -> bool {
        matches!(self, Self::Code(126 | 127))
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.signal()) {
            (Self::Code(code), Some(signal)) => write!(f, "exit {code} (signal {signal})"),
            (Self::Code(code), None) => write!(f, "exit {code}"),
            (Self::Timeout, _) => f.write_str("a timeout"),
            (Self::OutOfMemory, _) => f.write_str("a kill for running out of memory"),
            (Self::HungAfterAbort, _) => f.write_str("an abort, and then a hang that we stopped"),
        }
    }
}

/// The files and folders that a step can leave. The scripts get their names from here.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum FileKind {
    Stdout,
    Stderr,
    /// The files that the job was asked for.
    Outputs,
    Trace,
    HipLogs,
    RocmVersion,
    ProfilerHelp,
    ProfilerVersion,
    ReportStdout,
    ReportStderr,
    ReportStatus,
    ControlStdout,
    ControlStderr,
    ControlStatus,
    AttachLog,
    AttachStatus,
    /// The trace files that the profiler wrote again after we had copied them.
    AttachRewritten,
    /// The reports that we asked a test runner for.
    TestReports,
}

impl FileKind {
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout.log",
            Self::Stderr => "stderr.log",
            Self::Outputs => "files",
            Self::Trace => "trace",
            Self::HipLogs => crate::trace::HIP_LOGS,
            Self::RocmVersion => "rocm-version.txt",
            Self::ProfilerHelp => "rocprofv3-help.txt",
            Self::ProfilerVersion => "rocprofv3-version.txt",
            Self::ReportStdout => "report.log",
            Self::ReportStderr => "report.stderr.log",
            Self::ReportStatus => "report.exit",
            Self::ControlStdout => "report-control.log",
            Self::ControlStderr => "report-control.stderr.log",
            Self::ControlStatus => "report-control.exit",
            Self::AttachLog => "attach.log",
            Self::AttachStatus => "attach.exit",
            Self::AttachRewritten => "attach.rewritten",
            Self::TestReports => "test-reports",
        }
    }

    /// The kinds that a step's script writes. The others we write ourselves.
    pub fn of_scripts() -> impl Iterator<Item = Self> {
        Self::iter().filter(|kind| !matches!(kind, Self::Stdout | Self::Stderr | Self::Outputs))
    }
}

/// How attaching went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attached {
    /// rocprofv3's exit status.
    pub status: i64,
    pub workload_outlived: bool,
}

/// One source file that was read back from the job, changed or not, to show that a change to it
/// would be seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    pub path: String,
    /// Its digests.
    pub before: String,
    pub after: Option<String>,
}

/// What a step did to its workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkspaceRecord {
    /// The source files that it changed or deleted; `None` if they were not compared.
    pub changed: Option<Vec<String>>,
    pub witness: Option<Witness>,
    /// The files that were kept from it, but that it did not write.
    pub inherited: Vec<String>,
    /// For `prepare`: what it left is what the target's jobs start from.
    pub prepared: bool,
    /// By the path of a file that it should have written.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub near_misses: BTreeMap<String, NearMiss>,
}

/// What was found in place of an expected file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NearMiss {
    /// This link is on its path.
    BehindALink(String),
    /// The step wrote a file of that name here.
    Elsewhere(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct StepRecord {
    /// Why it ran, such as `main`, `prepare` or `{"canary":1}`.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub role: Role,
    /// How it ended, such as `{"code":0}` or `timeout`; `None` after a fault or a signal.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub ending: Option<Ending>,
    /// The time that it took.
    pub seconds: f64,
    /// The further seconds that its sandbox took.
    #[serde(default)]
    pub overhead: f64,
    /// Its GPUs' render nodes.
    pub gpus: Vec<String>,
    /// The paths of its logs and other files, by kind.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub files: BTreeMap<FileKind, String>,
    /// The logs that lack a part.
    #[cfg_attr(test, schemars(skip))]
    pub partial_logs: Vec<FileKind>,
    /// Whether a disk that it writes was full when it failed; `None` if that was not measured.
    #[cfg_attr(test, schemars(skip))]
    pub disk_full: Option<bool>,
    #[cfg_attr(test, schemars(skip))]
    pub attached: Option<Attached>,
    /// The result of a health check, if one ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_health: Option<GpuHealth>,
    /// For a step of `setup` that was reused, when it ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused_from: Option<String>,
    /// What a `prepare` installed. It is stored in `inventory.json`.
    #[serde(skip)]
    pub installed: crate::inventory::Installed,
    #[serde(flatten)]
    #[cfg_attr(test, schemars(skip))]
    pub workspace: WorkspaceRecord,
}

impl StepRecord {
    pub fn new(role: Role) -> Self {
        Self {
            role,
            ending: None,
            seconds: 0.0,
            gpus: Vec::new(),
            files: BTreeMap::new(),
            partial_logs: Vec::new(),
            disk_full: None,
            attached: None,
            gpu_health: None,
            reused_from: None,
            installed: Default::default(),
            overhead: 0.0,
            workspace: WorkspaceRecord::default(),
        }
    }

    /// Records the files that the step left in its job's folder.
    pub fn find_files(&mut self, folder: &JobFolder) {
        let all = FileKind::iter().map(|kind| (kind, self.role.folder() + kind.file_name()));
        self.files = all.filter(|(_, name)| folder.join(name).exists()).collect();
        let status = self.file(FileKind::AttachStatus).and_then(|name| folder.text(name).ok());
        self.attached = status.and_then(|status| {
            let (status, workload) = status.trim().split_once(' ')?;
            Some(Attached {
                status: status.parse().ok()?,
                workload_outlived: workload == "running",
            })
        });
    }

    pub fn file(&self, kind: FileKind) -> Option<&str> {
        self.files.get(&kind).map(String::as_str)
    }
}
