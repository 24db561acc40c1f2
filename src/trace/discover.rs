//! Decides which files make up a trace, and what each one is.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use super::csv::{self, Kind};
use super::error::TraceError;
use super::input::{self, Meter};

const MAX_DEPTH: usize = 32;
const USE_CSV: &str = "profile with `rocprofv3 --kernel-trace --marker-trace --output-format csv`";

/// Files in one folder with one prefix come from one process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub folder: PathBuf,
    pub prefix: String,
    /// The file, from the folder that was asked for.
    pub shown: String,
}

impl Place {
    pub fn key(&self) -> String {
        format!("{}/{}", self.folder.display(), self.prefix)
    }

    /// The run that this is one pass of, and the pass's number.
    pub fn pass(&self) -> Option<(PathBuf, u32)> {
        let number = |name: &str, stems: &[&str]| {
            stems.iter().find_map(|stem| name.strip_prefix(stem)?.parse().ok())
        };
        if let Some(pass) = number(&self.prefix, &["results_pmc_perf_", "pmc_perf_"]) {
            return Some((self.folder.clone(), pass));
        }
        self.folder.ancestors().take(3).find_map(|folder| {
            let pass = number(folder.file_name()?.to_str()?, &["pass_", "pmc_"])?;
            Some((folder.parent()?.to_owned(), pass))
        })
    }
}

#[derive(Default)]
pub struct Found {
    pub csv: Vec<(PathBuf, Place, Kind)>,
    pub json: Vec<(PathBuf, Place)>,
    pub rocpd: Vec<(PathBuf, Place)>,
    pub logs: Vec<PathBuf>,
    refused: Vec<TraceError>,
}

pub fn find(path: &Path) -> Result<Found, TraceError> {
    let metadata = path.metadata().map_err(|error| {
        TraceError::new(path, format!("{error}; give the folder that rocprofv3's -d named"))
    })?;
    let mut found = Found::default();
    if metadata.is_dir() {
        found.walk(path)?;
    } else if metadata.is_file() {
        found.one_file(path)?;
    } else {
        return Err(TraceError::new(
            path,
            "not a file or a folder; save the trace to a file first",
        ));
    }
    found.prefer_one_format();
    if found.csv.is_empty() && found.json.is_empty() && found.rocpd.is_empty() {
        let unknown = || TraceError::new(path, format!("no rocprofv3 trace is here; {USE_CSV}"));
        return Err(found.refused.into_iter().next().unwrap_or_else(unknown));
    }
    Ok(found)
}

/// A file's lower-case stem and extension, less `.gz`.
fn name_of(file: &Path) -> (String, String) {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    (stem.to_owned(), extension.to_owned())
}

/// The prefix of a stem, and the kind of CSV that the rest of it promises.
fn split_stem(stem: &str) -> (String, Option<Kind>) {
    const KINDS: [(&str, Kind); 8] = [
        ("kernel_trace", Kind::Kernels),
        ("marker_api_trace", Kind::Markers),
        ("marker_trace", Kind::Markers),
        ("hip_api_trace", Kind::Hip),
        ("hip_trace", Kind::Hip),
        ("agent_info", Kind::Agents),
        ("counter_collection_trace", Kind::Counters),
        ("counter_collection", Kind::Counters),
    ];
    let named = KINDS.iter().find_map(|(word, kind)| Some((stem.strip_suffix(word)?, Some(*kind))));
    let (prefix, kind) = named.unwrap_or_else(|| match stem {
        "pmc_perf" => (stem, Some(Kind::Counters)),
        _ => (stem.strip_suffix("results").unwrap_or(stem), None),
    });
    (prefix.trim_end_matches('_').to_owned(), kind)
}

impl Found {
    pub fn bytes(&self) -> u64 {
        let others = self.json.iter().chain(&self.rocpd).map(|entry| &entry.0);
        let files = self.csv.iter().map(|entry| &entry.0).chain(others);
        files.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
    }

    fn walk(&mut self, root: &Path) -> Result<(), TraceError> {
        let walk = walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        // Hidden names are the profiler's temporary folder and the resource forks of a Mac.
        let visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in walk.filter_entry(visible) {
            let entry = entry.map_err(|error| TraceError::new(root, error))?;
            if entry.depth() > MAX_DEPTH {
                let problem = format!("over {MAX_DEPTH} folders deep; name the trace's own folder");
                return Err(TraceError::new(entry.path(), problem));
            }
            if entry.file_type().is_file() {
                self.add(root, entry.path(), false)?;
            }
        }
        Ok(())
    }

    /// A file brings in the marker, HIP and agent files with its prefix.
    fn one_file(&mut self, file: &Path) -> Result<(), TraceError> {
        let folder = file.parent().unwrap_or(Path::new(""));
        self.add(folder, file, true)?;
        let Some((_, place, kind)) = self.csv.first().cloned() else { return Ok(()) };
        let listing = std::fs::read_dir(if folder == "" { Path::new(".") } else { folder });
        let names = listing.map_err(|error| TraceError::new(folder, error))?.flatten();
        for sibling in names.map(|entry| folder.join(entry.file_name())).collect::<BTreeSet<_>>() {
            let (prefix, promised) = split_stem(&name_of(&sibling).0);
            let wanted = match promised {
                None | Some(Kind::Counters) => false,
                Some(Kind::Kernels) => kind != Kind::Counters && kind != Kind::Kernels,
                Some(other) => other != kind,
            };
            let export = prefix.strip_prefix("ml_api_trace_").is_some_and(|pass| {
                place.prefix.strip_prefix("results_").is_some_and(|own| own == pass)
            });
            if wanted && (prefix == place.prefix || export) && sibling.is_file() {
                self.add(folder, &sibling, false)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, root: &Path, file: &Path, asked_for: bool) -> Result<(), TraceError> {
        let (stem, extension) = name_of(file);
        let (prefix, promised) = split_stem(&stem);
        let place = Place {
            folder: file.parent().unwrap_or(root).to_owned(),
            prefix,
            shown: file.strip_prefix(root).unwrap_or(file).display().to_string(),
        };
        let mut refuse = |what: &str| {
            let problem = format!("this is {what}, which probegate does not read; {USE_CSV}");
            self.refused.push(TraceError::new(file, problem));
        };
        let start = || -> Result<Vec<u8>, TraceError> {
            let mut text = input::text(file, &Meter::default())?;
            let bytes = text.fill_buf().map_err(|error| TraceError::new(file, error))?;
            Ok(bytes[..bytes.len().min(256)].to_vec())
        };
        let has = |bytes: &[u8], word: &str| memchr::memmem::find(bytes, word.as_bytes()).is_some();
        let is_ours = stem.ends_with("results") || asked_for;
        match extension.as_str() {
            "pftrace" | "perfetto-trace" => refuse("a Perfetto trace"),
            "otf2" => refuse("an OTF2 archive"),
            "log" | "stderr" if !asked_for => self.logs.push(file.to_owned()),
            "db" | "rocpd" | "sqlite" => match super::rocpd::identify(file) {
                Ok(None) => self.rocpd.push((file.to_owned(), place)),
                Ok(Some(other)) => refuse(other),
                Err(error) if is_ours => return Err(error),
                Err(error) => self.refused.push(error),
            },
            "json" => match start()? {
                bytes if has(&bytes, "traceEvents") || has(&bytes, "otherData") => {
                    refuse("a Chrome or Perfetto JSON trace");
                }
                bytes if has(&bytes, "rocprofiler-sdk-tool") || is_ours => {
                    self.json.push((file.to_owned(), place));
                }
                _ => {}
            },
            _ if asked_for || matches!(extension.as_str(), "csv" | "tsv" | "txt") => {
                match csv::identify(file, promised) {
                    Ok(Some(kind)) => self.csv.push((file.to_owned(), place, kind)),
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

    /// One run saved in several formats is read once, in the format that is quickest to read.
    fn prefer_one_format(&mut self) {
        let is_authority = |place: &Place| place.prefix == "pmc_perf";
        let workloads: Vec<_> =
            self.csv.iter().filter(|f| is_authority(&f.1)).map(|f| f.1.folder.clone()).collect();
        let overruled = |place: &Place| {
            !is_authority(place) && workloads.iter().any(|root| place.folder.starts_with(root))
        };
        self.csv.retain(|(_, place, kind)| *kind == Kind::Markers || !overruled(place));

        let dispatching = self.csv.iter().filter(|f| matches!(f.2, Kind::Kernels | Kind::Counters));
        let mut taken: BTreeSet<_> = dispatching.map(|entry| entry.1.key()).collect();
        let mut others = BTreeSet::new();
        for files in [&mut self.rocpd, &mut self.json] {
            files.retain(|(_, place)| !overruled(place) && taken.insert(place.key()));
            others.extend(files.iter().map(|entry| entry.1.key()));
        }
        self.csv.retain(|(_, place, _)| !others.contains(&place.key()));
    }
}
