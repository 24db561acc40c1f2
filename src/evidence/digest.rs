//! Digests, which show that evidence is as it was left.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, bail};
use sha2::{Digest, Sha256};

use super::{Folder, RECORD, Record};

/// Takes the digest of what is read through it.
pub struct Hashing<R>(R, Sha256);

impl<R: Read> Hashing<R> {
    pub fn new(reader: R) -> Self {
        Self(reader, Sha256::new())
    }

    /// Reads the rest, and gives the digest of it all.
    pub fn finish(mut self) -> io::Result<String> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(hex(self.1))
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.update(&buffer[..count]))
    }
}

fn hex(hasher: Sha256) -> String {
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn of(bytes: impl AsRef<[u8]>) -> String {
    hex(Sha256::new_with_prefix(bytes))
}

/// The digest of every file under `folder` but the record. Links are refused: they could lead
/// out of a folder that came from a stranger.
fn of_files(folder: &Path) -> io::Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    for entry in walkdir::WalkDir::new(folder).min_depth(1) {
        let entry = entry.map_err(io::Error::other)?;
        let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy();
        if !entry.file_type().is_dir() && !entry.file_type().is_file() {
            return Err(io::Error::other(format!(
                "{} is not a plain file",
                entry.path().display()
            )));
        }
        // A Mac's file browser leaves this in any folder that it shows.
        if entry.file_type().is_file() && name != RECORD && entry.file_name() != ".DS_Store" {
            files.insert(
                name.into_owned(),
                Hashing::new(std::fs::File::open(entry.path())?).finish()?,
            );
        }
    }
    Ok(files)
}

impl Folder {
    /// Writes the record, with the digests of the files beside it, and returns its own digest.
    pub fn seal(&self, record: &mut Record) -> io::Result<String> {
        std::fs::create_dir_all(&self.0)?;
        record.files = of_files(&self.0)?;
        let bytes = serde_json::to_vec_pretty(record)?;
        std::fs::write(self.join(RECORD), &bytes)?;
        Ok(of(bytes))
    }

    /// Reads the record, if it has this digest and every file is as it says.
    pub fn open(&self, digest: &str) -> anyhow::Result<Record> {
        const REMEDY: &str = "fetch the run folder again";
        let path = self.join(RECORD);
        let missing = |path: &Path| format!("{} is missing; {REMEDY}", path.display());
        let edited =
            |path: &Path| format!("{} was cut or edited after the run; {REMEDY}", path.display());
        if !self.0.is_dir() {
            bail!(missing(&path));
        }
        let mut found = of_files(&self.0)?;
        let bytes = std::fs::read(&path).with_context(|| missing(&path))?;
        if of(&bytes) != digest {
            bail!(edited(&path));
        }
        let record: Record = serde_json::from_slice(&bytes).with_context(|| edited(&path))?;
        for (name, digest) in &record.files {
            match found.remove(name) {
                None => bail!(missing(&self.join(name))),
                Some(own) if own != *digest => bail!(edited(&self.join(name))),
                Some(_) => {}
            }
        }
        match found.keys().next() {
            Some(extra) => {
                bail!("{} was added after the run; remove it", self.join(extra).display())
            }
            None => Ok(record),
        }
    }
}
