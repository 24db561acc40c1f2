//! Decides which files make up a trace, and which reader each one needs. A folder may hold several
//! formats of one run, and files that are no trace at all.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::csv::{self, CsvFile, Kind};
use super::error::{TraceError, TraceErrorKind};
use super::hip_log::{HIP_LOGS, hip_log_pid};
use super::input::{self, Meter};
use super::location::{Location, TraceFile};

const MAX_DEPTH: usize = 32;
const USE_CSV: &str = "profile with `rocprofv3 --kernel-trace --marker-trace --output-format csv`";

#[derive(Default)]
pub struct Found {
    pub csv: Vec<CsvFile>,
    pub json: Vec<TraceFile>,
    pub rocpd: Vec<TraceFile>,
    pub logs: Vec<PathBuf>,
    /// Why other files were left out. The first is reported if no trace is found.
    refused: Vec<TraceError>,
}

/// Which format is read, of a run that was saved in several.
#[derive(Clone, Copy, PartialEq)]
pub enum Prefer {
    Quickest,
    /// It has the LDS that a launch adds.
    Rocpd,
}

pub fn find(path: &Path, prefer: Prefer) -> Result<Found, TraceError> {
    let metadata = path.metadata().map_err(|error| {
        let problem = format!("{error}; give the folder that rocprofv3's -d named");
        TraceError::new(TraceErrorKind::of_io(error.kind()), path, problem)
    })?;
    let mut found = Found::default();
    if metadata.is_dir() {
        found.walk(path)?;
        found.logs_beside(path);
    } else if metadata.is_file() {
        found.one_file(path)?;
    } else {
        let problem = "not a file or a folder; save the trace to a file first";
        return Err(TraceError::new(TraceErrorKind::Unsupported, path, problem));
    }
    found.keep_one_format(prefer);
    if found.csv.is_empty() && found.json.is_empty() && found.rocpd.is_empty() {
        if let Some(refusal) = found.refused.into_iter().next() {
            return Err(refusal);
        }
        let problem = format!("no rocprofv3 trace is here; {USE_CSV}");
        return Err(TraceError::new(TraceErrorKind::NotFound, path, problem));
    }
    Ok(found)
}

/// A probe's folder also has the traces of its baseline, its rounds and its earlier attempts.
fn is_of_another_step(entry: &walkdir::DirEntry) -> bool {
    let beside = |name| entry.path().with_file_name(name).exists();
    entry.file_type().is_dir()
        && entry.file_name() != "trace"
        && entry.file_name() != HIP_LOGS
        && beside("job.json")
        && beside("trace")
}

/// The parts of a file's name, in lower case and without `.gz`.
struct FileName {
    stem: String,
    extension: String,
    /// The start of the stem, which the files of one process share.
    prefix: String,
    /// The kind of CSV file that the rest of the stem names.
    promised: Option<Kind>,
}

fn name_of(file: &Path) -> FileName {
    const KINDS: [(&str, Kind); 9] = [
        ("regions_trace", Kind::Calls),
        ("kernel_trace", Kind::Kernels),
        ("marker_api_trace", Kind::Markers),
        ("marker_trace", Kind::Markers),
        ("hip_api_trace", Kind::Hip),
        ("hip_trace", Kind::Hip),
        ("agent_info", Kind::Agents),
        ("counter_collection_trace", Kind::Counters),
        ("counter_collection", Kind::Counters),
    ];
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let with = |prefix: &str, promised| FileName {
        stem: stem.to_owned(),
        extension: extension.to_owned(),
        prefix: prefix.trim_end_matches('_').to_owned(),
        promised,
    };
    for (word, kind) in KINDS {
        if let Some(prefix) = stem.strip_suffix(word) {
            return with(prefix, Some(kind));
        }
    }
    if stem == "pmc_perf" {
        return with(stem, Some(Kind::Counters));
    }
    with(stem.strip_suffix("results").unwrap_or(stem), None)
}

impl Found {
    pub fn bytes(&self) -> u64 {
        let files = self.csv.iter().map(|csv| &csv.file).chain(&self.json).chain(&self.rocpd);
        files.map(|file| file.path.metadata().map_or(0, |metadata| metadata.len())).sum()
    }

    fn walk(&mut self, root: &Path) -> Result<(), TraceError> {
        let walk = walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        // Hidden names are the profiler's temporary folder and the resource forks of a Mac.
        let visible = |entry: &walkdir::DirEntry| {
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            entry.depth() == 0 || !(is_hidden || is_of_another_step(entry))
        };
        for entry in walk.filter_entry(visible) {
            let entry = entry.map_err(|error| {
                let path = error.path().unwrap_or(root);
                match error.io_error() {
                    Some(cause) => TraceError::new(TraceErrorKind::Io, path, cause),
                    None => TraceError::new(TraceErrorKind::Io, path, &error),
                }
            })?;
            if entry.depth() > MAX_DEPTH {
                let problem = format!("over {MAX_DEPTH} folders deep; name the trace's own folder");
                return Err(TraceError::new(TraceErrorKind::OverLimit, entry.path(), problem));
            }
            if entry.file_type().is_file() {
                self.add(root, entry.path(), false)?;
            }
        }
        Ok(())
    }

    /// A job's `trace` folder has its logs beside it.
    fn logs_beside(&mut self, folder: &Path) {
        let Some(job) = folder.parent().filter(|_| folder.ends_with("trace")) else { return };
        let hip_logs = job.join(HIP_LOGS).read_dir().into_iter().flatten().flatten();
        let hip_logs = hip_logs.map(|entry| entry.path()).filter(|log| hip_log_pid(log).is_some());
        let own = ["stderr.log", "attach.log"].map(|name| job.join(name));
        self.logs.extend(hip_logs.chain(own).filter(|log| log.is_file()));
    }

    /// Adds one file. For a CSV file, it also adds the marker, HIP and agent files of its process.
    fn one_file(&mut self, file: &Path) -> Result<(), TraceError> {
        let folder = file.parent().unwrap_or(Path::new(""));
        self.add(folder, file, true)?;
        let Some(first) = self.csv.first() else { return Ok(()) };
        let own_prefix = first.file.location.prefix.clone();
        let kind = first.kind;
        let listing = std::fs::read_dir(if folder == "" { Path::new(".") } else { folder });
        let names = listing.map_err(|error| TraceError::io(folder, error))?.flatten();
        for sibling in names.map(|entry| folder.join(entry.file_name())).collect::<BTreeSet<_>>() {
            let FileName { prefix, promised, .. } = name_of(&sibling);
            let wanted = match promised {
                None | Some(Kind::Counters) => false,
                Some(Kind::Kernels) => kind != Kind::Counters && kind != Kind::Kernels,
                Some(other) => other != kind,
            };
            // rocprof-compute gives the files of one pass two different prefixes.
            let is_same_pass = prefix
                .strip_prefix("ml_api_trace_")
                .is_some_and(|pass| own_prefix.strip_prefix("results_") == Some(pass));
            if wanted && (prefix == own_prefix || is_same_pass) && sibling.is_file() {
                self.add(folder, &sibling, false)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, root: &Path, file: &Path, asked_for: bool) -> Result<(), TraceError> {
        let FileName { stem, extension, prefix, promised } = name_of(file);
        let location = Location {
            folder: file.parent().unwrap_or(root).to_owned(),
            prefix,
            shown: file.strip_prefix(root).unwrap_or(file).display().to_string(),
        };
        let found = TraceFile { path: file.to_owned(), location };
        let mut refuse = |what: &str| {
            let problem = format!("this is {what}, which probegate does not read; {USE_CSV}");
            self.refused.push(TraceError::new(TraceErrorKind::Unsupported, file, problem));
        };
        let start = || -> Result<Vec<u8>, TraceError> {
            let mut bytes = Vec::new();
            let read = input::text(file, &Meter::default())?.take(256).read_to_end(&mut bytes);
            read.map(|_| bytes).map_err(|error| TraceError::io(file, error))
        };
        let has = |bytes: &[u8], word: &str| memchr::memmem::find(bytes, word.as_bytes()).is_some();
        let is_ours = stem.ends_with("results") || asked_for;
        match extension.as_str() {
            _ if !asked_for && hip_log_pid(file).is_some() => self.logs.push(file.to_owned()),
            "pftrace" | "perfetto-trace" => refuse("a Perfetto trace"),
            "otf2" => refuse("an OTF2 archive"),
            "log" | "stderr" if !asked_for => self.logs.push(file.to_owned()),
            "db" | "rocpd" | "sqlite" => match super::rocpd::identify(file) {
                Ok(None) => self.rocpd.push(found),
                Ok(Some(other)) => refuse(other),
                Err(error) if is_ours => return Err(error),
                Err(error) => self.refused.push(error),
            },
            // `--output-config` writes the profiler's settings, under the same key as a trace.
            "json" if stem == "config" || stem.ends_with("_config") => {
                refuse("a file of settings, such as --output-config saves");
            }
            "json" => match start()? {
                bytes if has(&bytes, "traceEvents") || has(&bytes, "otherData") => {
                    refuse("a Chrome or Perfetto JSON trace");
                }
                bytes if has(&bytes, "rocprofiler-sdk-tool") || is_ours => {
                    self.json.push(found);
                }
                _ => {}
            },
            _ if asked_for || matches!(extension.as_str(), "csv" | "tsv" | "txt") => {
                match csv::identify(file, promised) {
                    Ok(Some(kind)) => self.csv.push(CsvFile { file: found, kind }),
                    Ok(None) if extension == "txt" && !asked_for => {}
                    Ok(None) => refuse("not a kernel, marker, HIP or counter file of rocprofv3"),
                    Err(error) if promised.is_some() || asked_for => return Err(error),
                    Err(error) => self.refused.push(error),
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// One run saved in several formats is read once.
    fn keep_one_format(&mut self, prefer: Prefer) {
        // rocprof-compute joins a workload's passes into `pmc_perf.csv`. That replaces the other
        // files in and below its folder, except those that have ranges.
        let is_joined = |file: &TraceFile| file.location.prefix == "pmc_perf";
        let joined = self.csv.iter().filter(|csv| is_joined(&csv.file));
        let workloads: Vec<_> = joined.map(|csv| csv.file.location.folder.clone()).collect();
        let is_replaced = |file: &TraceFile| {
            !is_joined(file) && workloads.iter().any(|root| file.location.folder.starts_with(root))
        };
        self.csv.retain(|csv| {
            matches!(csv.kind, Kind::Markers | Kind::Calls) || !is_replaced(&csv.file)
        });

        // Each process is read from CSV if that has its dispatches, or else from rocpd, or else JSON.
        let dispatching =
            self.csv.iter().filter(|csv| matches!(csv.kind, Kind::Kernels | Kind::Counters));
        let mut taken: BTreeSet<_> = dispatching.map(|csv| csv.file.location.key()).collect();
        if prefer == Prefer::Rocpd {
            for file in &self.rocpd {
                taken.remove(&file.location.key());
            }
        }
        let mut not_from_csv = BTreeSet::new();
        for files in [&mut self.rocpd, &mut self.json] {
            files.retain(|file| !is_replaced(file) && taken.insert(file.location.key()));
            not_from_csv.extend(files.iter().map(|file| file.location.key()));
        }
        self.csv.retain(|csv| !not_from_csv.contains(&csv.file.location.key()));
    }
}
