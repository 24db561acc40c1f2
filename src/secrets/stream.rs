//! A writer that redacts secrets from bytes as they pass through it. Logs and collected files are
//! written through one.

use std::io::{self, Write};

use regex::bytes::Regex;

pub(super) const MASK: &str = "***";

/// Escapes and colour codes make a secret longer, but not by more than this.
const MIN_WINDOW: usize = 64 << 10;

/// Holds back the end of what it is given, which may be the start of a secret.
pub struct Redacting<W> {
    finder: Option<Regex>,
    /// The most that a secret can span: in bytes, and in line ends.
    window: usize,
    line_ends: usize,
    held: Vec<u8>,
    redacted: bool,
    inner: W,
}

impl<W: Write> Redacting<W> {
    pub(super) fn new(finder: Option<Regex>, longest: usize, line_ends: usize, inner: W) -> Self {
        let window = MIN_WINDOW.max(16 * longest);
        Self { finder, window, line_ends, held: Vec::new(), redacted: false, inner }
    }

    /// Stops passing on each line as it ends, which a file does not need.
    pub(super) fn in_large_blocks(self) -> Self {
        Self { line_ends: usize::MAX, ..self }
    }

    /// How many held bytes can no longer be the start of an unfinished secret.
    fn settled(&self) -> usize {
        let by_lines = match self.line_ends {
            usize::MAX => None,
            line_ends => memchr::memrchr_iter(b'\n', &self.held).nth(line_ends),
        };
        let by_bytes =
            if self.held.len() > 4 * self.window { self.held.len() - self.window } else { 0 };
        by_lines.map_or(0, |end| end + 1).max(by_bytes)
    }

    fn release(&mut self, settled: usize) -> io::Result<()> {
        let Some(finder) = &self.finder else { return Ok(()) };
        if settled == 0 {
            return Ok(());
        }
        let mut done = 0;
        for secret in finder.find_iter(&self.held).take_while(|secret| secret.start() < settled) {
            self.inner.write_all(&self.held[done..secret.start()])?;
            self.inner.write_all(MASK.as_bytes())?;
            done = secret.end();
            self.redacted = true;
        }
        self.inner.write_all(&self.held[done..settled.max(done)])?;
        self.held.drain(..settled.max(done));
        Ok(())
    }

    pub fn get_mut(&mut self) -> &mut W {
        &mut self.inner
    }

    /// Returns the writer, and whether anything was redacted.
    pub fn finish(mut self) -> io::Result<(W, bool)> {
        self.release(self.held.len())?;
        Ok((self.inner, self.redacted))
    }
}

impl<W: Write> Write for Redacting<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.finder.is_none() {
            return self.inner.write(bytes);
        }
        self.held.extend_from_slice(bytes);
        self.release(self.settled())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
