//! The source, packed once, so that every job of a run gets the same files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tar::{Builder, EntryType, Header};

use crate::evidence::digest::{self, Hashing};
use crate::evidence::is_run_folder;

/// A tar ends in two empty blocks.
const END_OF_TAR: u64 = 1024;

/// Each source file's digest, less `.git`, which tools touch without changing the source.
pub type Manifest = BTreeMap<PathBuf, String>;

pub fn link_digest(target: &Path) -> String {
    format!("link to {}", target.display())
}

/// The digest that a run would record for the source at `root`.
pub fn digest_at(root: &Path) -> io::Result<String> {
    Ok(digest_of(&pack(root, false, io::sink())?.0))
}

fn digest_of(manifest: &Manifest) -> String {
    digest::of(
        manifest
            .iter()
            .map(|(path, digest)| format!("{}\0{digest}\0", path.display()))
            .collect::<String>(),
    )
}

/// Whoever a job's user is, it can write all of this.
fn header(kind: EntryType, executable: bool, size: u64, modified: i64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(if executable { 0o777 } else { 0o666 });
    header.set_size(size);
    header.set_mtime(modified.max(0) as u64);
    header.set_uid(0);
    header.set_gid(0);
    header
}

fn add_folder(tar: &mut Builder<impl Write>, path: &Path) -> io::Result<()> {
    tar.append_data(&mut header(EntryType::Directory, true, 0, 0), path, io::empty())
}

/// Files that git tracks though a rule ignores them. Without them a failing test could go missing.
fn tracked_but_ignored(root: &Path) -> Vec<PathBuf> {
    let list =
        "-c core.fsmonitor=false ls-files -z --cached --ignored --exclude-per-directory=.gitignore";
    let output = std::process::Command::new("git").args(list.split(' ')).current_dir(root).output();
    let names = output.map(|output| output.stdout).unwrap_or_default();
    let paths =
        names.split(|&byte| byte == 0).map(|name| root.join(std::ffi::OsStr::from_bytes(name)));
    paths.filter(|path| path.symlink_metadata().is_ok()).collect()
}

/// Every path of the source, each folder before what it holds.
fn list(root: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut walk = ignore::WalkBuilder::new(root);
    // Only the rules that travel with the source, so that every machine packs the same files.
    walk.hidden(false).ignore(false).require_git(false).git_global(false).git_exclude(false);
    let repository = root.ancestors().position(|folder| folder.join(".git").exists());
    walk.parents(repository > Some(0)).filter_entry(|entry| {
        let is_ours = entry.file_name().as_encoded_bytes().starts_with(b".probegate-");
        entry.file_name() != ".git"
            && !is_ours
            && !(entry.path().is_dir() && is_run_folder(entry.path()))
    });
    let walked =
        walk.build().map(|entry| entry.map(ignore::DirEntry::into_path).map_err(io::Error::other));
    let mut paths = walked.collect::<io::Result<BTreeSet<_>>>()?;
    for path in repository.map(|_| tracked_but_ignored(root)).unwrap_or_default() {
        paths.extend(path.ancestors().take_while(|folder| *folder != root).map(Path::to_owned));
    }
    Ok(paths)
}

/// Writes `root` as `workspace/`, less ignored files and run folders, and leaves the tar open.
pub fn pack(
    root: &Path,
    with_git: bool,
    out: impl Write,
) -> io::Result<(Manifest, Builder<impl Write>)> {
    let (root, mut tar, mut manifest) = (root.canonicalize()?, Builder::new(out), Manifest::new());
    let (mut paths, git) = (list(&root)?, root.join(".git"));
    if with_git && git.exists() {
        for entry in walkdir::WalkDir::new(&git) {
            paths.insert(entry.map_err(io::Error::other)?.into_path());
        }
    }
    for path in paths {
        let relative = path.strip_prefix(&root).unwrap_or(&path);
        let digest =
            add(&mut tar, &path, &Path::new("workspace").join(relative)).map_err(|error| {
                io::Error::new(error.kind(), format!("{}: {error}", path.display()))
            })?;
        manifest.extend(
            digest.filter(|_| !path.starts_with(&git)).map(|digest| (relative.to_owned(), digest)),
        );
    }
    Ok((manifest, tar))
}

/// Links to something beyond `root`, which is not copied.
pub fn outward_links<'a>(root: &Path, manifest: &'a Manifest) -> Vec<&'a PathBuf> {
    let Ok(root) = root.canonicalize() else { return Vec::new() };
    let leaves = |path: &Path| {
        path.is_symlink() && path.canonicalize().is_ok_and(|real| !real.starts_with(&root))
    };
    manifest.keys().filter(|path| leaves(&root.join(path))).collect()
}

fn add(tar: &mut Builder<impl Write>, path: &Path, name: &Path) -> io::Result<Option<String>> {
    let metadata = path.symlink_metadata()?;
    if metadata.is_symlink() {
        let target = path.read_link()?;
        tar.append_link(&mut header(EntryType::Symlink, true, 0, metadata.mtime()), name, &target)?;
        Ok(Some(link_digest(&target)))
    } else if metadata.is_file() {
        let mut header = header(
            EntryType::Regular,
            metadata.mode() & 0o100 != 0,
            metadata.len(),
            metadata.mtime(),
        );
        // Padded or cut to the size in the header, in case the file changes under us.
        let mut content = Hashing::new(File::open(path)?.chain(io::repeat(0)).take(metadata.len()));
        tar.append_data(&mut header, name, &mut content)?;
        content.finish().map(Some)
    } else if metadata.is_dir() {
        add_folder(tar, name).map(|()| None)
    } else {
        Ok(None)
    }
}

/// Ends a tar with the job's own folders, and its canary if it has one.
pub fn finish<W: Write>(mut tar: Builder<W>, canary: Option<(&str, &str)>) -> io::Result<W> {
    for folder in
        ["workspace", "probegate", "probegate/home", "probegate/out", "probegate/out/trace"]
    {
        add_folder(&mut tar, Path::new(folder))?;
    }
    if let Some((path, text)) = canary {
        let path = Path::new("workspace").join(path);
        let folders: Vec<_> = path.ancestors().skip(1).filter(|folder| *folder != "").collect();
        folders.into_iter().rev().try_for_each(|folder| add_folder(&mut tar, folder))?;
        let now = std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64);
        tar.append_data(
            &mut header(EntryType::Regular, false, text.len() as u64, now),
            &path,
            text.as_bytes(),
        )?;
    }
    tar.into_inner()
}

pub struct Snapshot {
    /// A tar with no end, so that each job can add its own.
    pub path: PathBuf,
    pub manifest: std::sync::Arc<Manifest>,
    pub digest: String,
}

impl Snapshot {
    pub fn take(root: &Path, with_git: bool, path: PathBuf) -> io::Result<Self> {
        let file = File::create(&path)?;
        let (manifest, tar) = pack(root, with_git, BufWriter::new(&file))?;
        tar.into_inner()?.flush()?;
        file.set_len(file.metadata()?.len() - END_OF_TAR)?;
        Ok(Self { path, digest: digest_of(&manifest), manifest: manifest.into() })
    }
}

/// The files that a job starts with: the snapshot, if it gets one, then the rest of the tar.
pub struct Payload {
    pub source: Option<PathBuf>,
    pub rest: Vec<u8>,
}

impl Payload {
    pub fn new(source: Option<&Snapshot>, canary: Option<(&str, &str)>) -> io::Result<Self> {
        Ok(Self {
            source: source.map(|s| s.path.clone()),
            rest: finish(Builder::new(Vec::new()), canary)?,
        })
    }
}
