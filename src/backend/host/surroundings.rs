//! Finds what a step with no container takes from this machine, where an image would give it to a
//! container: the ROCm version, the variables, and the Python environment.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use crate::backend::names::Names;
use crate::backend::workspace::tree::hash_of;
use crate::machine::MASKS;
use crate::secrets::Secrets;
use crate::source::FileTime;
use crate::suite::{EnvValue, Work};

/// They would lead a job past its private home folder, to files that outlast `--no-cache`.
pub const OF_HOME: [&str; 4] =
    ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];

/// These differ from one run or terminal to the next, so a change in one does not end reuse. A `*`
/// stands for any ending. `docs/targets.md` links here.
const OF_EACH_RUN: &str = "_ PWD OLDPWD SHLVL HOME TMPDIR TERM TERM_* COLORTERM COLUMNS LINES WINDOW* STY \
    TMUX* SSH_* DISPLAY DBUS_* XDG_SESSION_* VSCODE_* INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID \
    PROBEGATE_* GITHUB_* RUNNER_* ACTIONS_* CI_JOB_* CI_PIPELINE_* CI_COMMIT_* CI_CONCURRENT_* \
    CI_RUNNER_* CI_MERGE_REQUEST_* CI_NODE_* CI_DEPENDENCY_PROXY_* CI_REGISTRY_PASSWORD \
    CI_REPOSITORY_URL GITLAB_USER_* BUILDKITE_* BUILD_ID BUILD_NUMBER BUILD_TAG BUILD_URL \
    BUILD_DISPLAY_NAME EXECUTOR_NUMBER JENKINS_* HUDSON_* RUN_*_URL GIT_COMMIT GIT_PREVIOUS_* \
    SLURM_* SLURMD_*";

/// As the target's steps get it.
fn variable(work: &Work, name: &str) -> Option<OsString> {
    match work.env.get(name) {
        Some(EnvValue::Text(text)) => Some(text.into()),
        _ => std::env::var_os(name),
    }
}

pub fn rocm_version(work: &Work) -> String {
    let roots = variable(work, "ROCM_PATH").into_iter().chain(["/opt/rocm".into()]);
    let files = roots.flat_map(|root| {
        [".info/version", "core/.info/version"].map(|it| Path::new(&root).join(it))
    });
    files.into_iter().find_map(|file| fs::read_to_string(file).ok()).unwrap_or_default()
}

pub fn variables(secrets: &Secrets) -> BTreeMap<String, String> {
    let of_each_run = Names::new(OF_EACH_RUN);
    let mut all = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let is_withheld = OF_HOME.iter().chain(&MASKS).any(|it| *it == name)
            || secrets.names().any(|it| *it == name);
        if !is_withheld && !of_each_run.has(&*name) {
            all.insert(name.into(), value.to_string_lossy().into());
        }
    }

    all
}

/// Changes when a package is installed or removed for any Python on the PATH. It is measured before
/// `prepare` runs, so a `prepare` that installs there is never reused.
pub fn python_environment(work: &Work) -> u64 {
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten();
    let path = variable(work, "PATH").unwrap_or_default();
    let prefixes = std::env::split_paths(&path).filter_map(|bin| Some(bin.parent()?.to_owned()));
    let active =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(|name| variable(work, name));
    let prefixes = prefixes.chain(active.map(PathBuf::from)).filter(|it| it.is_absolute());
    let mut packages = BTreeMap::new();
    for python in prefixes.flat_map(|prefix| entries(prefix.join("lib"))) {
        if !python.file_name().as_encoded_bytes().starts_with(b"python") {
            continue;
        }
        for entry in ["site-packages", "dist-packages"]
            .into_iter()
            .flat_map(|it| entries(python.path().join(it)))
        {
            // An import changes a package's own folder, but not its metadata or a `.pth` file.
            if entry.path().extension().is_some() {
                packages
                    .insert(entry.path(), entry.metadata().ok().map(|it| FileTime::modified(&it)));
            }
        }
    }
    hash_of(packages)
}
