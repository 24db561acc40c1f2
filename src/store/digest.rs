//! Computes and checks the SHA-256 digests which show that evidence has not changed since the run.
//! `execute` seals each job's folder with them, and `stored` verifies them.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Component, Path};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{JobFolder, Record, refuse_newer, upgrade};
pub use crate::text::sha256 as of;

const RECORD: &str = "job.json";
const BUFFER: usize = 128 << 10;
const LARGE_FILE: u64 = 16 << 20;
const MAX_THREADS: usize = 8;

/// Takes the digest of what is written to it.
#[derive(Default)]
pub struct Digester(Sha256);

impl Digester {
    pub fn finish(self) -> String {
        hex(self.0)
    }
}

impl io::Write for Digester {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Takes the digest of what is read through it.
pub struct Hashing<R> {
    reader: R,
    hasher: Sha256,
}

impl<R: Read> Hashing<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, hasher: Sha256::new() }
    }

    /// Reads the rest, and gives the digest of it all.
    pub fn finish(mut self) -> io::Result<String> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(hex(self.hasher))
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}

fn hex(hasher: Sha256) -> String {
    crate::text::hex(&hasher.finalize())
}

/// The digest of every file under `folder` but the record. Links are refused: they could lead
/// out of a folder that came from someone else.
fn of_files(folder: &Path) -> io::Result<BTreeMap<String, String>> {
    let mut files = Vec::new();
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
            files.push((name.into_owned(), entry.path().to_owned(), entry.metadata()?.len()));
        }
    }
    let of_file = |path| {
        Hashing::new(io::BufReader::with_capacity(BUFFER, std::fs::File::open(path)?)).finish()
    };
    // Each large file gets a thread, since a job that compares arrays keeps several.
    files.sort_by_key(|(.., size)| std::cmp::Reverse(*size));
    let large = files.iter().take(MAX_THREADS).take_while(|(.., size)| *size >= LARGE_FILE).count();
    let (large, small) = files.split_at(large);
    std::thread::scope(|scope| {
        let threads: Vec<_> = large
            .iter()
            .map(|(name, path, _)| (name, scope.spawn(move || of_file(path))))
            .collect();
        let small = small.iter().map(|(name, path, _)| (name, of_file(path)));
        let large = threads.into_iter().map(|(name, thread)| {
            (name, thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        small.chain(large).map(|(name, digest)| Ok((name.clone(), digest?))).collect()
    })
}

impl JobFolder {
    /// Writes the record, with the digests of the files beside it, and returns its own digest.
    pub fn seal(&self, record: &mut Record) -> io::Result<String> {
        std::fs::create_dir_all(&self.0)?;
        record.files = of_files(&self.0)?;
        let bytes = serde_json::to_vec_pretty(record)?;
        std::fs::write(self.join(RECORD), &bytes)?;
        Ok(of(bytes))
    }

    /// Reads the record, if it has this digest.
    pub fn record(&self, digest: &str) -> anyhow::Result<Record> {
        let path = self.join(RECORD);
        let found = path.symlink_metadata().with_context(|| missing(&path))?;
        ensure!(found.is_file(), "{} is not a plain file", path.display());
        let bytes = std::fs::read(&path).with_context(|| missing(&path))?;
        ensure!(of(&bytes) == digest, edited(&path));
        let content = serde_json::from_slice(&bytes).with_context(|| edited(&path))?;
        refuse_newer(&content).with_context(|| path.display().to_string())?;
        let mut record = Record::deserialize(&content).with_context(|| edited(&path))?;
        upgrade::record(&mut record, &content, self).with_context(|| edited(&path))?;
        let named = record.steps.iter().flat_map(|step| step.files.values());
        let is_within = |name: &String| {
            Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
        };
        ensure!(
            named.into_iter().all(is_within),
            "{} names a file outside its folder",
            path.display()
        );
        Ok(record)
    }

    /// Fails unless every file is as the record says.
    pub fn verify(&self, record: &Record) -> anyhow::Result<()> {
        let mut found = of_files(&self.0)?;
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
            None => Ok(()),
        }
    }
}

fn missing(path: &Path) -> String {
    format!("{} is missing; fetch the run folder again", path.display())
}

fn edited(path: &Path) -> String {
    format!("{} was cut or edited after the run; fetch the run folder again", path.display())
}
