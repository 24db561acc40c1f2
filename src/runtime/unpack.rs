//! Takes evidence from the tar that a job hands back. The job chose its contents, so only plain
//! files with plain names are written, and no link is ever made.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use tar::{Archive, Entry, EntryType};

use super::secrets::Secrets;
use super::source::{Manifest, link_digest};
use crate::evidence::digest::Hashing;
use crate::evidence::{OUTPUTS, TRACE, create_file};
use crate::outcome::Fault;
use crate::suite::{Size, WorkPath};

/// A file costs at least this much of the cap, which so bounds their number too.
const MIN_COST: u64 = 4096;

#[derive(Clone)]
pub struct Unpacker {
    pub folder: PathBuf,
    pub secrets: Secrets,
    pub cap: Size,
}

fn cut(error: io::Error) -> Fault {
    Fault::runner(format!("the job's files could not be copied out: {error}"))
}

/// An entry's path below the tar's top folder.
fn name_of(entry: &Entry<impl Read>) -> Result<PathBuf, Fault> {
    let path = entry.path().map_err(cut)?;
    match path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        true => Ok(path.components().skip(1).collect()),
        false => Err(Fault::workload(format!(
            "the job handed back {}, which leads out of its folder",
            path.display()
        ))),
    }
}

fn is_file(entry: &Entry<impl Read>) -> bool {
    matches!(entry.header().entry_type(), EntryType::Regular | EntryType::GNUSparse)
}

impl Unpacker {
    fn keep(
        &self,
        entry: &mut Entry<impl Read>,
        name: &Path,
        spent: &mut u64,
    ) -> Result<(), Fault> {
        let name = self.secrets.strike(&name.to_string_lossy());
        *spent = spent.saturating_add(entry.size().max(MIN_COST));
        if *spent > self.cap.0 {
            let cap = self.cap;
            return Err(Fault::workload(format!(
                "the job's files pass the cap of {cap} at {name}; write less, or raise limits.evidence"
            )));
        }
        let path = self.folder.join(name);

        let mut file = self.secrets.striking(create_file(&path)?);
        if io::copy(entry, &mut file).map_err(cut)? != entry.size() {
            return Err(cut(io::ErrorKind::UnexpectedEof.into()));
        }
        file.finish().map(drop).map_err(|error| Fault::unwritable(&path, error))
    }

    /// Keeps the trace, and the files of `names`, from a job's output folder.
    pub fn out(&self, tar: impl Read, names: &[&str]) -> Result<(), Fault> {
        let (mut tar, mut spent) = (Archive::new(tar), 0);
        for entry in tar.entries().map_err(cut)? {
            let mut entry = entry.map_err(cut)?;
            let name = name_of(&entry)?;
            let wanted = name.starts_with(TRACE) || names.iter().any(|own| name == Path::new(own));
            if wanted && is_file(&entry) {
                self.keep(&mut entry, &name, &mut spent)?;
            } else if wanted && !entry.header().entry_type().is_dir() {
                // Leaving it out quietly could pass off part of a trace as the whole.
                return Err(Fault::workload(format!(
                    "the job left {} as a link or a device; evidence must be plain files",
                    name.display()
                )));
            }
        }
        Ok(())
    }

    /// Keeps `outputs` from a job's working folder, and lists the source files that it changed.
    pub fn workspace(
        &self,
        tar: impl Read,
        manifest: &Manifest,
        outputs: &[WorkPath],
    ) -> Result<Vec<String>, Fault> {
        let is_output = |name: &Path| outputs.iter().any(|output| name == Path::new(&output.0));
        let (mut tar, mut spent, mut found) = (Archive::new(tar), 0, HashMap::new());
        for entry in tar.entries().map_err(cut)? {
            let mut entry = entry.map_err(cut)?;
            let name = name_of(&entry)?;
            if is_output(&name) && is_file(&entry) {
                self.keep(&mut entry, &Path::new(OUTPUTS).join(&name), &mut spent)?;
            } else {
                // Every file, since a source file may come as a hard link to any earlier one.
                let digest = match entry.link_name().map_err(cut)? {
                    Some(first) if entry.header().entry_type().is_hard_link() => found
                        .get(&first.iter().skip(1).collect::<PathBuf>())
                        .cloned()
                        .unwrap_or_default(),
                    Some(target) => link_digest(&target),
                    None => Hashing::new(&mut entry).finish().map_err(cut)?,
                };
                found.insert(name, digest);
            }
        }
        let changed = manifest
            .iter()
            .filter(|(name, digest)| found.get(*name) != Some(digest) && !is_output(name));
        Ok(changed.map(|(name, _)| name.to_string_lossy().into_owned()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No engine writes `..`, so only a tar made here can show that we would refuse it.
    #[test]
    fn a_name_that_climbs_out_is_refused() {
        let root = tempfile::tempdir().unwrap();
        for name in ["out/trace/../../escaped", "/out/trace/escaped"] {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_size(0);
            header.set_cksum();
            let mut tar = tar::Builder::new(Vec::new());
            tar.append(&header, io::empty()).unwrap();
            let unpacker = Unpacker {
                folder: root.path().join("job"),
                secrets: Secrets::default(),
                cap: Size(1 << 20),
            };
            let fault = unpacker.out(&tar.into_inner().unwrap()[..], &[]).unwrap_err();
            assert!(fault.message.contains("leads out"), "{fault}");
        }
        assert_eq!(root.path().read_dir().unwrap().count(), 0);
    }
}
