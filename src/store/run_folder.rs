//! Locks a run folder for one run, moves an earlier run's files aside, and writes each report in
//! one step. So the folder never holds a stale or half-written report. `execute` and `bisect` write
//! through it.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::bail;
use regex::bytes::Regex;

use crate::outcome::Fault;

pub const RUN: &str = "run.json";
pub const SUITE: &str = "suite.yaml";
pub const EXPANDED_SUITE: &str = "expanded-suite.json";
pub const JUNIT: &str = "junit.xml";
/// In the folder of a `bisect`, which holds a run folder for each step.
pub const SEARCH: &str = "bisect.json";
pub const DEBUG_LOG: &str = "debug.log";
/// The folders that commands write when they are given no `--out`.
const DEFAULTS: [&str; 3] = ["probegate-out", "probegate-out-repro", "probegate-out-bisect"];
const TEMPORARY: &str = ".probegate-writing";
const RESERVE: &str = ".probegate-reserve";

pub struct RunFolder {
    pub path: PathBuf,
    _lock: File,
}

impl RunFolder {
    /// Takes `path` for a new run. An earlier run's files are moved to a numbered folder beside it.
    pub fn claim(path: &Path) -> anyhow::Result<Self> {
        let folder = Self::lock(path)?;
        folder.clear()?;
        Ok(folder)
    }

    /// Takes `path` as it is.
    pub fn lock(path: &Path) -> anyhow::Result<Self> {
        if path.exists() && !path.is_dir() {
            bail!("{} is not a folder; choose another --out", path.display());
        }
        let lock = fs::create_dir_all(path)
            .and_then(|()| File::open(path))
            .map_err(|error| Fault::unwritable(path, error))?;
        // Some network file systems lock no folders, which must not stop a run.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another run is writing to {}; choose another --out", path.display());
        }
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    /// Moves earlier results to a numbered folder beside this one, and refuses any other files.
    pub fn clear(&self) -> anyhow::Result<()> {
        let path = &*self.path;
        let listing =
            fs::read_dir(path).and_then(|all| all.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> =
            listing.map_err(|error: io::Error| Fault::unwritable(path, error))?;
        names.retain(|name| name != "lost+found" && name != TEMPORARY);
        if !names.is_empty() {
            if !holds_results(path) {
                bail!(
                    "{} is not empty, and does not contain an earlier run; choose another --out",
                    path.display()
                );
            }
            // The old verdict goes first, and the mark of a run folder last.
            names.sort_by_key(|name| (name != JUNIT, name == RUN || name == SEARCH));
            move_aside(path, &names).map_err(|error| {
                Fault::runner(format!(
                    "cannot move the earlier run out of {}: {error}; choose another --out",
                    path.display()
                ))
            })?;
        }
        Ok(())
    }

    /// Replaces a file in one step. If the disk is full, the reserve makes room.
    pub fn write(
        &self,
        name: &str,
        content: impl Fn(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Fault> {
        let temporary = self.path.join(TEMPORARY);
        let path = self.path.join(name);
        let attempt = || {
            let mut file = BufWriter::new(File::create(&temporary)?);
            content(&mut file)?;
            file.flush()?;
            fs::rename(&temporary, &path)
        };
        let with_reserve = |error| match fs::remove_file(self.path.join(RESERVE)) {
            Ok(()) => attempt(),
            Err(_) => Err(error),
        };
        attempt().or_else(with_reserve).map_err(|error| {
            let _ = fs::remove_file(&temporary);
            Fault::unwritable(&path, error)
        })
    }

    /// Holds room for the reports of this many checks, so that a full disk can still be reported.
    pub fn reserve(&self, checks: usize) {
        let room = vec![0; ((64 + 2 * checks) << 10).min(16 << 20)];
        let _ = self.write(RESERVE, |out| out.write_all(&room));
    }
}

/// Whether a run, or a `bisect`, was stored in this folder.
pub fn holds_results(folder: &Path) -> bool {
    // Every release begins these files so. A file that only mentions probegate is the user's.
    static HEADER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(?:\u{feff})?\s*\{\s*"schema"\s*:\s*\d+\s*,\s*"probegate"\s*:\s*"\d"#)
            .unwrap()
    });
    let is_ours = |path: PathBuf| {
        let mut start = Vec::new();
        let read = path.is_file()
            && File::open(path).and_then(|f| f.take(256).read_to_end(&mut start)).is_ok();
        read && HEADER.is_match(&start)
    };
    is_ours(folder.join(RUN)) || is_ours(folder.join(SEARCH))
}

/// Refuses an output folder that would change the run in `run`.
pub fn keep_apart(run: &Path, out: &Path) -> anyhow::Result<()> {
    let Ok(root) = run.canonicalize() else { return Ok(()) };
    let whole = std::path::absolute(out)?;
    let nearest = whole.ancestors().find_map(|above| above.canonicalize().ok()).unwrap_or_default();
    if nearest.starts_with(&root) || (out.exists() && root.starts_with(&nearest)) {
        bail!(
            "--out {} would change the run in {}; choose a folder apart from it",
            out.display(),
            run.display()
        );
    }
    Ok(())
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.path.join(RESERVE));
    }
}

/// Makes the first free one of `STARTnumber`, counting from `first`.
fn make_numbered(start: &std::ffi::OsStr, first: u64) -> io::Result<PathBuf> {
    let mut number = first;
    loop {
        let mut folder = start.to_owned();
        folder.push(number.to_string());
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            made => return made.map(|()| folder.into()),
        }
    }
}

/// A new folder for the run that is in `path`. Default run folders lie in the user's checkout, so
/// their earlier runs share one folder, which git ignores.
fn place_for_earlier_run(path: &Path) -> io::Result<PathBuf> {
    let path = path.canonicalize()?;
    let mut start = path.clone().into_os_string();
    if !DEFAULTS.iter().any(|name| path.ends_with(name)) {
        start.push(".");
        return make_numbered(&start, 1);
    }
    start.push(".earlier/");
    let earlier = Path::new(&start);
    if !earlier.is_dir() {
        fs::create_dir(earlier)?;
        fs::write(earlier.join(".gitignore"), "*\n")?;
    }
    let names = earlier.read_dir()?.flatten().map(|entry| entry.file_name());
    let last = names.filter_map(|name| name.to_str()?.parse::<u32>().ok()).max();
    make_numbered(&start, u64::from(last.unwrap_or(0)) + 1)
}

fn move_aside(path: &Path, names: &[std::ffi::OsString]) -> io::Result<()> {
    let aside = place_for_earlier_run(path)?;
    let moved = names.iter().try_for_each(|name| fs::rename(path.join(name), aside.join(name)));
    if moved.is_err() {
        let _ = fs::remove_dir(&aside);
    }
    moved
}

/// The runs that a folder of earlier runs holds; for any other folder, just itself.
pub fn runs_in(folder: &Path) -> Vec<PathBuf> {
    if holds_results(folder) || folder.extension().is_none_or(|ending| ending != "earlier") {
        return vec![folder.to_owned()];
    }
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut runs: Vec<_> = entries.filter(|path| holds_results(path)).collect();
    runs.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    runs
}
