//! Strikes secrets from bytes as they are written.

use std::io::{self, Write};

use regex::bytes::Regex;

use super::MASK;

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

    /// For a file, which nobody watches line by line.
    pub(super) fn unhurried(self) -> Self {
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
        let Some(finder) = self.finder.as_ref().filter(|_| settled > 0) else { return Ok(()) };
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

    /// Returns the writer, and whether anything was struck.
    pub fn finish(mut self) -> io::Result<(W, bool)> {
        self.release(self.held.len()).map(|()| (self.inner, self.redacted))
    }
}

impl<W: Write> Write for Redacting<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.finder.is_none() {
            return self.inner.write(bytes);
        }
        self.held.extend_from_slice(bytes);
        self.release(self.settled()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
