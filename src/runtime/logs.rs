//! Logs, written as they come, with secrets struck out and their size capped.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use super::secrets::{Secrets, Striking};
use crate::evidence::create_file;
use crate::outcome::Fault;

const MAX_TAIL: u64 = 1 << 20;

/// Keeps the start and the end, where a failure usually is.
struct Capped {
    file: File,
    /// What may still go straight to the file.
    room: u64,
    tail: Vec<u8>,
    tail_size: usize,
    dropped: u64,
}

impl Capped {
    fn trim_tail(&mut self) {
        let excess = self.tail.len().saturating_sub(self.tail_size);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }
}

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (head, rest) = bytes.split_at(self.room.min(bytes.len() as u64) as usize);
        self.file.write_all(head)?;
        self.room -= head.len() as u64;
        self.tail.extend_from_slice(rest);
        if self.tail.len() > 4 * self.tail_size {
            self.trim_tail();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

pub struct Log {
    path: PathBuf,
    writer: Striking<Capped>,
}

impl Log {
    pub fn create(path: PathBuf, cap: u64, secrets: &Secrets) -> Result<Self, Fault> {
        let (file, tail_size) = (create_file(&path)?, MAX_TAIL.min(cap / 4));
        let capped = Capped {
            file,
            room: cap - tail_size,
            tail: Vec::new(),
            tail_size: tail_size as usize,
            dropped: 0,
        };
        Ok(Self { path, writer: secrets.striking(capped) })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.writer.write_all(bytes).map_err(|error| Fault::unwritable(&self.path, error))
    }

    /// Returns whether the cap was passed.
    pub fn finish(self) -> Result<bool, Fault> {
        let finish = |mut capped: Capped| {
            capped.trim_tail();
            if capped.dropped > 0 {
                write!(
                    capped.file,
                    "\n[probegate: {} bytes are left out here; see limits.log]\n",
                    capped.dropped
                )?;
            }
            capped.file.write_all(&capped.tail).map(|()| capped.dropped > 0)
        };
        self.writer.finish().and_then(finish).map_err(|error| Fault::unwritable(&self.path, error))
    }
}
