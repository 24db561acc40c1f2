//! Reads the source once at the start of a run, so that every job gets the same files even if the
//! checkout changes meanwhile.
//!
//! The bytes go to a store, under their digests. A store that an earlier run filled has most of
//! them already, so only the files that changed are read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::copy::Cancellable;
use super::listing::{Entry, Listing};
use super::{Content, FileTime, Manifest, Stamp, copy_file};
use crate::store::digest::{self, Hashing};
use crate::suite::SourceRules;

const FILES: &str = "files";
const DRAFT: &str = "draft";
const INDEX: &str = "index";

/// What is at one path of the source.
#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    /// With a digest of the names in it.
    Folder(String),
    File {
        digest: String,
        size: u64,
        is_executable: bool,
    },
    Link(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Item {
    pub form: Form,
    /// Of the file in the checkout.
    pub stamp: Stamp,
}

#[derive(Default)]
pub struct Snapshot {
    pub listing: Listing,
    /// By path from the top, which is the empty path.
    pub items: BTreeMap<PathBuf, Item>,
    /// Less `.git`, which tools touch without changing the source.
    pub manifest: Manifest,
    store: PathBuf,
}

pub(super) fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn digest_of(path: &Path, cancel: &CancellationToken) -> io::Result<String> {
    Hashing::new(Cancellable(File::open(path)?, cancel)).finish()
}

impl Snapshot {
    /// No other run may use `store` meanwhile. `added` is shown each file that is new to it.
    pub fn take(
        rules: &SourceRules,
        store: &Path,
        cancel: &CancellationToken,
        added: &mut dyn FnMut(&Path) -> io::Result<()>,
    ) -> io::Result<Self> {
        let mut store = Store::open(store, cancel)?;
        let listing = Listing::of(rules)?;
        let mut names: HashMap<&Path, Vec<u8>> = HashMap::new();
        for path in listing.entries.keys() {
            let list = names.entry(path.parent().unwrap_or(path)).or_default();
            list.extend(path.as_os_str().as_bytes().iter().chain(b"\0"));
        }

        let mut items = Vec::new();
        let top = (&PathBuf::new(), &Entry::Folder);
        for (path, entry) in [top].into_iter().chain(&listing.entries) {
            let whole = listing.root.join(path);
            let mut read = || -> io::Result<Item> {
                let metadata = whole.symlink_metadata()?;
                let stamp = Stamp::of(&metadata);
                let form = match entry {
                    Entry::Folder => {
                        Form::Folder(digest::of(names.remove(path.as_path()).unwrap_or_default()))
                    }
                    Entry::Link(target) => Form::Link(target.clone()),
                    Entry::File => {
                        let (digest, size) = store.put(&whole, stamp, added)?;
                        Form::File { digest, size, is_executable: metadata.mode() & 0o100 != 0 }
                    }
                };
                Ok(Item { form, stamp })
            };
            match read() {
                Ok(item) => items.push((path.clone(), item)),
                // It was deleted since it was listed.
                Err(error) if error.kind() == io::ErrorKind::NotFound && !whole.exists() => {}
                Err(error) => return Err(naming(&whole)(error)),
            }
        }
        let contents = items.iter().filter(|(path, _)| !path.starts_with(".git"));
        let contents =
            contents.filter_map(|(path, item)| Some((path.clone(), item.form.content()?)));
        let manifest = Manifest(contents.collect());
        Ok(Self { listing, items: items.into_iter().collect(), manifest, store: store.close()? })
    }

    /// The digest of which files are executable, which the manifest leaves out.
    pub fn executables_digest(&self) -> String {
        let is_executable = |path: &&PathBuf| {
            matches!(self.items[*path].form, Form::File { is_executable: true, .. })
        };
        let paths = self.manifest.0.keys().filter(is_executable);
        digest::of(paths.map(|path| format!("{}\0", path.display())).collect::<String>())
    }

    /// Where the bytes that have this digest are.
    pub fn file(&self, digest: &str) -> PathBuf {
        self.store.join(digest)
    }

    /// The digest that a run would record for this source.
    pub fn manifest_at(rules: &SourceRules) -> io::Result<Manifest> {
        let listing = Listing::of(rules)?;
        let mut manifest = Manifest::default();
        for (path, entry) in listing.entries.iter().filter(|(path, _)| !path.starts_with(".git")) {
            let whole = listing.root.join(path);
            let content = match entry {
                Entry::Folder => continue,
                Entry::Link(target) => Content::Link(target.clone()),
                Entry::File => Content::File(
                    digest_of(&whole, &CancellationToken::new()).map_err(naming(&whole))?,
                ),
            };
            manifest.0.insert(path.clone(), content);
        }
        Ok(manifest)
    }
}

impl Form {
    /// `None` for a folder.
    pub fn content(&self) -> Option<Content> {
        match self {
            Self::Folder(_) => None,
            Self::File { digest, .. } => Some(Content::File(digest.clone())),
            Self::Link(target) => Some(Content::Link(target.clone())),
        }
    }
}

/// The digest of each file of the checkout, for as long as it has this stamp.
type Index = HashMap<OsString, (Stamp, String)>;

struct Store<'a> {
    folder: PathBuf,
    cancel: &'a CancellationToken,
    opened: FileTime,
    /// The size of each stored file, by its name.
    sizes: HashMap<String, u64>,
    earlier: Index,
    index: Index,
    used: HashSet<String>,
}

impl<'a> Store<'a> {
    fn open(folder: &Path, cancel: &'a CancellationToken) -> io::Result<Self> {
        let files = folder.join(FILES);
        fs::create_dir_all(&files)?;
        let _ = fs::remove_file(files.join(DRAFT));
        let mut sizes = HashMap::new();
        for entry in files.read_dir()? {
            let entry = entry?;
            sizes.insert(entry.file_name().to_string_lossy().into(), entry.metadata()?.len());
        }
        let earlier = fs::read(folder.join(INDEX)).unwrap_or_default();
        Ok(Self {
            folder: folder.to_owned(),
            cancel,
            opened: FileTime::now(),
            sizes,
            earlier: rmp_serde::from_slice(&earlier).unwrap_or_default(),
            index: Index::new(),
            used: HashSet::new(),
        })
    }

    /// Returns the digest and the size of the bytes that it now has for this file.
    fn put(
        &mut self,
        file: &Path,
        stamp: Stamp,
        added: &mut dyn FnMut(&Path) -> io::Result<()>,
    ) -> io::Result<(String, u64)> {
        let digest = match self.stored_digest(file, stamp)? {
            Some(digest) => digest,
            None => {
                // The copy is what is digested, since the file may change meanwhile.
                let draft = self.folder.join(FILES).join(DRAFT);
                let draft = tempfile::TempPath::try_from_path(draft)?;
                copy_file(file, &draft, self.cancel)?;
                added(&draft)?;
                let digest = digest_of(&draft, self.cancel)?;
                self.sizes.insert(digest.clone(), draft.metadata()?.len());
                draft.persist(self.folder.join(FILES).join(&digest))?;
                digest
            }
        };
        if stamp.is_settled_at(self.opened) {
            self.index.insert(file.into(), (stamp, digest.clone()));
        }
        self.used.insert(digest.clone());
        let size = self.sizes[&digest];
        Ok((digest, size))
    }

    fn stored_digest(&self, file: &Path, stamp: Stamp) -> io::Result<Option<String>> {
        let Some((then, digest)) = self.earlier.get(file.as_os_str()) else { return Ok(None) };
        // After a fresh clone, most files have new stamps and the same bytes.
        let is_same = self.sizes.get(digest) == Some(&stamp.size)
            && (*then == stamp || digest_of(file, self.cancel)? == *digest);
        Ok(if is_same { Some(digest.clone()) } else { None })
    }

    /// Removes the files that the source no longer has, and returns the folder of the others.
    fn close(self) -> io::Result<PathBuf> {
        let files = self.folder.join(FILES);
        if self.index != self.earlier {
            let index = rmp_serde::to_vec(&self.index).map_err(io::Error::other)?;
            fs::write(self.folder.join(INDEX), index)?;
        }
        for name in self.sizes.keys().filter(|name| !self.used.contains(*name)) {
            let _ = fs::remove_file(files.join(name));
        }
        Ok(files)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes the files `a` and `b`. `meanwhile` gets their folder while the first is being stored.
    fn take(meanwhile: impl Fn(&Path) -> io::Result<()>) -> io::Result<Vec<PathBuf>> {
        let top = tempfile::tempdir().unwrap();
        let root = top.path().join("source");
        fs::create_dir(&root).unwrap();
        for name in ["a", "b"] {
            fs::write(root.join(name), name).unwrap();
        }
        let rules = SourceRules { root: root.clone(), with_git: false, include: Vec::new() };
        let mut meanwhile = Some(meanwhile);
        let mut added = |_: &Path| meanwhile.take().map_or(Ok(()), |act| act(&root));
        let store = top.path().join("store");
        let snapshot = Snapshot::take(&rules, &store, &CancellationToken::new(), &mut added)?;
        Ok(snapshot.manifest.0.into_keys().collect())
    }

    #[test]
    fn a_file_that_is_deleted_after_it_was_listed_is_left_out() {
        assert_eq!(take(|root| fs::remove_file(root.join("b"))).unwrap(), [Path::new("a")]);
    }

    #[test]
    fn any_other_error_fails_the_snapshot() {
        let of_another_file = take(|_| Err(io::ErrorKind::NotFound.into()));
        assert_eq!(of_another_file.unwrap_err().kind(), io::ErrorKind::NotFound);
        let of_another_kind = take(|root| {
            fs::remove_file(root.join("a"))?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert_eq!(of_another_kind.unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
}
