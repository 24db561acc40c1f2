//! Reads the files that `code.files` names, from among those that the gate left.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::check::Evidence;
use crate::gpu_code::{self, Bundle, CodeFile, Unread};
use crate::outcome::Fault;
use crate::store::FileKind;
use crate::suite::{CodeExpect, Glob};

#[derive(Clone)]
pub struct Code {
    pub files: Vec<CodeFile>,
    pub entries: Vec<Entry>,
}

/// One entry of `code.files`.
#[derive(Clone)]
pub struct Entry {
    pub pattern: Glob,
    /// The paths of its files in [`Code::files`].
    paths: BTreeSet<String>,
}

impl Code {
    pub fn read(evidence: &Evidence, expect: &CodeExpect) -> Result<Self, Fault> {
        evidence.ended()?;
        let folder = evidence.folder.join(evidence.file(FileKind::Outputs).unwrap_or("files"));
        let kept = files_beneath(&folder);
        let mut read: BTreeMap<&Path, Vec<CodeFile>> = BTreeMap::new();
        let mut entries = Vec::new();
        for pattern in &expect.files {
            let mut paths = BTreeSet::new();
            for name in matching(evidence, pattern, &kept)? {
                if !read.contains_key(name) {
                    let files = gpu_code::read(&folder.join(name), name);
                    read.insert(name, files.map_err(Fault::workload)?);
                }
                paths.extend(read[name].iter().flat_map(paths_once_joined));
            }
            entries.push(Entry { pattern: pattern.clone(), paths });
        }
        let files = join_kpack_archives(read.into_values().flatten().collect())?;
        Ok(Self { files, entries })
    }

    pub fn files_of(&self, entry: &Entry) -> impl Iterator<Item = &CodeFile> {
        self.files.iter().filter(|file| entry.paths.contains(&file.path))
    }
}

fn files_beneath(folder: &Path) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    // No link is kept from a job, but its evidence with nothing redacted is a folder of links.
    let files = all.filter(|it| it.path().is_file());
    files.filter_map(|it| Some(it.path().strip_prefix(folder).ok()?.to_owned())).collect()
}

fn matching<'a>(
    evidence: &Evidence,
    pattern: &Glob,
    kept: &'a [PathBuf],
) -> Result<Vec<&'a Path>, Fault> {
    let globs = evidence.job.work.globs_beneath(pattern);
    let was_kept = |glob: &Glob| evidence.record.inputs.work.artifacts.contains(&glob.to_string());
    if !globs.iter().all(was_kept) {
        return Err(Fault::undecidable(format!("that run did not keep {pattern}")));
    }
    let kept = kept.iter().map(PathBuf::as_path);
    let matching: Vec<_> = kept.filter(|path| globs.iter().any(|it| it.matches(path))).collect();
    if matching.is_empty() {
        return Err(Fault::workload(format!(
            "expected GPU code in {pattern}, but no plain file matches that; if it is a link, name the file that it leads to"
        )));
    }
    Ok(matching)
}

/// The library in a kpack archive's name for a bundle, which may end with `#` and a number.
fn library_of(bundle_name: &str) -> &str {
    bundle_name.split('#').next().unwrap_or_default()
}

/// The paths that a file's code has after [`join_kpack_archives`].
fn paths_once_joined(file: &CodeFile) -> Vec<String> {
    match &file.unread {
        Some(Unread::InKpack { binary, .. }) => return vec![binary.clone()],
        Some(_) => return vec![file.path.clone()],
        None => {}
    }
    let path = |bundle: &Bundle| match &bundle.taken_from {
        Some(name) => library_of(name).to_owned(),
        None => file.path.clone(),
    };
    file.bundles.iter().map(path).collect()
}

/// Puts each library's code back together, from the archives that hold it for each architecture.
fn join_kpack_archives(mut files: Vec<CodeFile>) -> Result<Vec<CodeFile>, Fault> {
    let mut libraries: BTreeMap<String, BTreeMap<String, Bundle>> = BTreeMap::new();
    for file in &mut files {
        for bundle in file.bundles.extract_if(.., |bundle| bundle.taken_from.is_some()) {
            let name = bundle.taken_from.unwrap_or_default();
            let library = library_of(&name).to_owned();
            let joined = libraries.entry(library).or_default().entry(name).or_default();
            joined.objects.extend(bundle.objects);
        }
    }
    for file in &files {
        let remedy = match &file.unread {
            None => continue,
            Some(Unread::InKpack { binary, .. }) if libraries.contains_key(binary) => continue,
            Some(Unread::InKpack { .. }) => "add those to `files`",
            Some(Unread::Form(_)) => "name only linked libraries, programs and code objects",
            Some(Unread::Embedded | Unread::Unopened(_)) => continue,
        };
        let why = file.unread.as_ref().map(ToString::to_string).unwrap_or_default();
        return Err(Fault::unproved(format!("{}: {why}; {remedy}", file.path)));
    }
    files.retain(|file| !matches!(file.unread, Some(Unread::InKpack { .. })));
    files.retain(|file| !file.bundles.is_empty() || file.unread.is_some());
    for (path, bundles) in libraries {
        let bundles = bundles.into_values().collect();
        files.push(CodeFile { path, bundles, ..CodeFile::default() });
    }
    Ok(files)
}
