//! Lets what `prepare` made in one slot of a `pool` work in the others.
//!
//! An editable install or a virtual environment holds the path of the folder that it was made in. A
//! step in another folder must get its own path there, or it would run another step's files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use aho_corasick::AhoCorasick;
use tokio_util::sync::CancellationToken;

use super::copy::{Original, Stamps, copy_attributes, restore};
use super::layers::Layers;
use crate::source::data_ranges;

/// Where files hold the path of `prepare`'s folder.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Mentions {
    /// Each file or link that holds it, and at which bytes.
    pub files: BTreeMap<OsString, Vec<u64>>,
    pub root_length: usize,
}

impl Mentions {
    /// Searches all of `base` for `old_root`.
    pub fn find(base: &Layers, old_root: &Path) -> io::Result<Self> {
        let old_root = old_root.as_os_str().as_bytes();
        let finder = AhoCorasick::new([old_root]).map_err(io::Error::other)?;
        let mut files = BTreeMap::new();
        for path in base.paths.iter().filter(|path| !is_python_bytecode(path)) {
            let places = places_in(&base.find(path), &finder)?;
            if !places.is_empty() {
                files.insert(path.into(), places);
            }
        }
        Ok(Self { files, root_length: old_root.len() })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(Path::new)
    }

    /// Fills `layer` with copies of the files of `base` that hold `new_root` instead. That must be
    /// as long as the old one, as the root of every slot is.
    pub fn rewrite(
        &self,
        base: &Layers,
        layer: &Path,
        new_root: &Path,
        cancel: &CancellationToken,
    ) -> io::Result<()> {
        let with_folders: BTreeSet<_> = self.paths().flat_map(|path| path.ancestors()).collect();
        let paths: Vec<_> = with_folders.into_iter().map(Path::to_owned).collect();
        let original = Original { paths: &paths, find: &|path| base.find(path) };
        restore(layer, &original, &mut Stamps::default(), cancel)?;
        let new_root = new_root.as_os_str().as_bytes();
        for (path, places) in &self.files {
            let copy = layer.join(path);
            if copy.is_symlink() {
                relink(&copy, places, new_root)?;
            } else {
                overwrite(&copy, places, new_root)?;
            }
        }
        // With their old times, nothing is built again for them.
        for path in paths.iter().rev() {
            copy_attributes(&base.find(path).symlink_metadata()?, &layer.join(path))?;
        }
        Ok(())
    }
}

/// Python corrects the path in its own bytecode as it imports it, and an environment has thousands
/// of such files. pytest does not correct the bytecode that it writes.
fn is_python_bytecode(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".pyc") && name.contains(".cpython-") && !name.contains("-pytest-")
}

fn places_in(path: &Path, finder: &AhoCorasick) -> io::Result<Vec<u64>> {
    let kind = path.symlink_metadata()?.file_type();
    let mut places = Vec::new();
    if kind.is_symlink() {
        let target = path.read_link()?;
        places.extend(finder.find_iter(target.as_os_str().as_bytes()).map(|it| it.start() as u64));
    } else if kind.is_file() {
        let mut file = File::open(path)?;
        for range in data_ranges(&file)? {
            file.seek(SeekFrom::Start(range.start))?;
            for found in finder.stream_find_iter((&file).take(range.end - range.start)) {
                places.push(range.start + found?.start() as u64);
            }
        }
    }
    Ok(places)
}

fn relink(link: &Path, places: &[u64], root: &[u8]) -> io::Result<()> {
    let mut target = link.read_link()?.into_os_string().into_vec();
    for &place in places {
        target[place as usize..][..root.len()].copy_from_slice(root);
    }
    fs::set_permissions(link.parent().unwrap_or(link), PermissionsExt::from_mode(0o700))?;
    fs::remove_file(link)?;
    std::os::unix::fs::symlink(OsString::from_vec(target), link)
}

fn overwrite(path: &Path, places: &[u64], root: &[u8]) -> io::Result<()> {
    fs::set_permissions(path, PermissionsExt::from_mode(0o600))?;
    let file = File::options().write(true).open(path)?;
    places.iter().try_for_each(|&place| file.write_all_at(root, place))
}
