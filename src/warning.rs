//! Every warning that probegate gives.
//!
//! Nobody reads a warning in a green CI job, so none may be the answer where a verdict could be
//! wrong. There, get the evidence, refuse the suite, or make the check `unproved`. Each comment
//! here says why its warning is safe.

use crate::text::count;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Warning {
    // A check that needs what is missing is red.
    /// Scoping is an error, and `median` and `speed` are unproved.
    #[error(
        "timestamps in {file} have lost their precision (as in 8.1097E+14), so they give no durations and cannot scope"
    )]
    RoundedTimes { file: String },
    /// `median` and `speed` are unproved if they need one of these.
    #[error("{} ended before starting, so there is no duration: the timestamps needed repair (clock skew)", count(*dispatches, "dispatch"))]
    ReversedTimes { dispatches: usize },
    /// `median` and `speed` are unproved if half of their dispatches could be among these.
    #[error("the profiler had to repair timestamps (clock skew), so do not trust durations")]
    RepairedTimes,
    /// A check passes only if it does so with these dispatches on either side.
    #[error(
        "attribution by time: some dispatches have no launch on record, and work queued across a range's edge is misplaced; profile with --hip-runtime-trace"
    )]
    PlacedByTime,
    /// `scoped` fails.
    #[error("{0}")]
    RegionNotFound(String),
    /// Every check that needs the whole log is unproved.
    #[error(
        "{log} passed its cap (limits.log) or was cut off by a kill, so part of it is left out"
    )]
    LogCut { log: String },
    /// The job was judged both before and after, and is red if either is.
    #[error(
        "a secret was redacted from {files}, so that is not as the job wrote it; if the value is no secret, take it from `vars`"
    )]
    SecretRedacted { files: String },
    /// No check can pass on such a trace.
    #[error(
        "only the header of {file} is kept, since the job's environment cannot be removed from it: {error}"
    )]
    OnlyHeaderKept { file: String, error: String },
    /// One that says that a GPU was missing or broken makes `exit` red, and inaccurate counters make
    /// their bounds unproved. The job handled the others, and its own checks decide.
    #[error("{advice}")]
    KnownFailure { advice: String },

    // The suite asks for it.
    /// The probe's `threads` says whether they count.
    #[error("other threads than the range's launched {} inside it; --threads own leaves them out", count(*dispatches, "dispatch"))]
    OtherThreads { dispatches: usize },
    #[error("{what}; that is accepted: {reason}")]
    AcceptedLoss { what: String, reason: String },
    #[error("known to be flaky ({reason}), and {result}: {tests}")]
    FlakyTests { reason: String, result: &'static str, tests: String },
    /// `setup/gpu` reads the real architecture from the driver.
    #[error("HSA_OVERRIDE_GFX_VERSION is set, so the GPU may not be what it says")]
    ArchOverridden,
    /// Each is built from the source that `merge` has compared.
    #[error("the shards ran {target} on differing image ids: {ids}")]
    ShardsBuiltApart { target: String, ids: String },

    /// The suite puts the mount there.
    #[error("a mount hides these source files from jobs: {files}")]
    MountHidesSource { files: String },
    /// The suite's `prepare` is part of what is tested, and `unchanged` starts from what it left.
    #[error("`prepare` changed or deleted source files, and jobs get them so: {files}")]
    PrepareChangedSource { files: String },
    /// `--runtime` says that whatever starts probegate sets these limits.
    #[error(
        "Apptainer does not apply {keys}; jobs have the rights and limits of the user who runs probegate"
    )]
    NotAppliedByApptainer { keys: String },
    /// As [`Self::NotAppliedByApptainer`].
    #[error(
        "--runtime host does not apply {keys}; set the same on the pod or the CI job's container"
    )]
    NotAppliedInPod { keys: String },
    /// The image asks for it, and the same holds for a `docker commit` by hand.
    #[error("jobs do not get what `prepare` writes in the image's own volumes: {volumes}")]
    VolumesNotKept { volumes: String },

    // A job that needs one of these files fails, as it would in a fresh clone.
    #[error("`include` names {glob}, which matches nothing in the source")]
    NothingToInclude { glob: String },
    #[error(
        "these submodules are not checked out, so jobs get none of their files: {folders}; run `git submodule update --init --recursive`"
    )]
    EmptySubmodules { folders: String },
    #[error("these links lead {where_to}, so jobs do not get their files: {links}")]
    LinksNotFollowed { where_to: &'static str, links: String },
    #[error("git tracks these run folders, and jobs do not get them: {folders}")]
    RunFoldersTracked { folders: String },

    // It costs only time, since a run then does more afresh.
    #[error("`prepare` runs every time, since {why}")]
    PrepareNeverReused { why: String },
    #[error("the result of `prepare` was not saved for later runs: {why}")]
    PrepareNotSaved { why: String },
    #[error(
        "nothing is kept for later runs, since {why}; set XDG_CACHE_HOME to a folder on a local disk"
    )]
    StateNotKept { why: String },
    #[error("its sandboxes took {seconds:.1}s: {why}")]
    SlowSandboxes { seconds: f64, why: String },

    // Only for a recording, or a run that an earlier release stored. A new run is unproved.
    #[error("{0}")]
    EvidenceNotCollected(String),

    // No check reads it, or the job is red already.
    #[error("{glob} lies in a mount or a cache, from which nothing is kept; copy it elsewhere")]
    ArtifactNotKept { glob: String },
    #[error(
        "it {symptom}, and its GPUs could not be checked; add PyTorch to the target, or pass a --health-check that runs there"
    )]
    GpusNotChecked { symptom: &'static str },
    #[error("other runs were not told that {gpu} is withdrawn: {error}")]
    WithdrawalNotShared { gpu: String, error: String },
    #[error("{gpu} could not be restored: {error}")]
    GpuNotRestored { gpu: String, error: String },
    /// A later run recovers the state before it uses it.
    #[error("{error}; run `probegate clean`")]
    NotTidied { error: String },
    #[error("it could not be tried without the profiler: {error}")]
    NotTriedUnprofiled { error: String },
    #[error("the image's packages could not be listed: {error}")]
    PackagesNotListed { error: String },
    #[error("the image has no {lacking}, so its inventory is not whole")]
    InventoryNotWhole { lacking: String },
    #[error("cannot write the inventory: {error}")]
    InventoryNotWritten { error: String },
    #[error("{error}; run `probegate clean --caches`")]
    StateNotRemoved { error: String },
    #[error("{error}")]
    ImageNotRemoved { error: String },

    /// `bisect` exits 4 unless its pair also ran on one source.
    #[error("the source changed during the search, so its runs may differ for that reason")]
    SourceChangedInSearch,
    /// `bisect` repeats its trials until chance is ruled out.
    #[error("the check is flaky: it both passed and failed on {candidates}")]
    FlakyInSearch { candidates: String },

    // A bundle gives no verdict. Its sender sees these, and its reader finds them in the report.
    #[error(
        "the job had its runner's programs and variables, and run.sh sets only ROCm's variables; if the failure needs any of the rest, run.sh will not show it"
    )]
    RunnerNotBundled,
    #[error(
        "the job had .git, which is never packed; run.sh gives it a new repository with one commit, and no history or tags"
    )]
    GitNotBundled,
    #[error("the good run had other source, which is not packed, so `run.sh good` may fail too")]
    GoodSourceNotBundled,
    #[error(
        "a command holds a credential, so run.sh cannot show the failure until its reader replaces the *** in it"
    )]
    CredentialInCommand,
    #[error(
        "run.sh cannot tell the two runs apart, since it would fail {checks} on the good one too; the reader must compare their output"
    )]
    GoodRunFailsToo { checks: String },
    #[error(
        "run.sh runs the job, but cannot show the failure of {checks}; the reader must look at the job's output and at logs/"
    )]
    FailureNotShown { checks: String },
    #[error(
        "the build of {target} may have copied files that jobs do not get, and that are not packed: {files}"
    )]
    BuildFilesNotBundled { target: String, files: String },
    #[error(
        "no registry's digest is known for {image}, so send that image too, or say how to get it"
    )]
    ImageHasNoDigest { image: String },
    #[error("{name} is not set here, so the source was not searched for it")]
    SecretNotSearchedFor { name: String },
    #[error("left out for holding {what}: {files}")]
    LeftOutOfBundle { what: &'static str, files: String },
    #[error("{file} is left out, since it is over 100 MiB")]
    TooLargeToBundle { file: String },
}
