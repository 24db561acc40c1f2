//! A view of part of a file or a buffer. The readers in this folder use it to read only the bytes
//! that they need, and to check each offset that a file claims.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use anyhow::ensure;

#[derive(Clone, Copy)]
enum Backing<'a> {
    File(&'a File),
    Memory(&'a [u8]),
}

#[derive(Clone, Copy)]
pub struct Window<'a> {
    backing: Backing<'a>,
    start: u64,
    pub size: u64,
    /// From `start`.
    position: u64,
}

impl<'a> Window<'a> {
    pub fn of_file(file: &'a File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        Ok(Self { backing: Backing::File(file), start: 0, size, position: 0 })
    }

    pub fn of_bytes(bytes: &'a [u8]) -> Self {
        Self { backing: Backing::Memory(bytes), start: 0, size: bytes.len() as u64, position: 0 }
    }

    /// `what` names the part, for the error if it does not fit.
    pub fn part(self, what: &str, offset: u64, size: u64) -> anyhow::Result<Self> {
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= self.size),
            "{what} claims {size} bytes at {offset}, and there are only {}",
            self.size
        );
        Ok(Self { start: self.start + offset, size, position: 0, ..self })
    }

    pub fn after(self, offset: u64) -> Self {
        let offset = offset.min(self.size);
        Self { start: self.start + offset, size: self.size - offset, position: 0, ..self }
    }

    /// Up to `count` of its first bytes.
    pub fn head(self, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count.min(self.size) as usize];
        self.after(0).read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl Read for Window<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.size.saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let offset = self.start + self.position;
        let count = match self.backing {
            Backing::File(file) => file.read_at(&mut buffer[..wanted], offset)?,
            Backing::Memory(bytes) => (&bytes[offset as usize..]).read(&mut buffer[..wanted])?,
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Window<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// Reads a little-endian number of `size` bytes.
pub fn number(reader: &mut impl Read, size: usize) -> io::Result<u64> {
    let mut bytes = [0; 8];
    reader.read_exact(&mut bytes[..size])?;
    Ok(u64::from_le_bytes(bytes))
}
