//! Passes a container's output to the logs. `supervise.sh` ends each stream with a mark, without
//! which a connection that was cut would look like a job that had no more to say.

use std::cell::Cell;
use std::time::Instant;

use bollard::container::{AttachContainerResults, LogOutput};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::engine::failed;
use crate::backend::workspace::END_MARK;
use crate::backend::{Logs, Stream};
use crate::outcome::Fault;

/// A NUL, the mark's text, and `F` if a disk is full.
const MARK_LENGTH: usize = END_MARK.len() + 2;

/// Takes the mark out of one stream.
#[derive(Default)]
struct MarkFinder {
    /// What may be the start of the mark.
    held: Vec<u8>,
    /// The mark's last byte.
    found: Option<u8>,
}

impl MarkFinder {
    fn pass(&mut self, chunk: Bytes) -> Bytes {
        if self.held.is_empty() && memchr::memchr(0, &chunk).is_none() {
            return chunk;
        }
        let mut bytes = [std::mem::take(&mut self.held), chunk.into()].concat();
        let mark = [b"\0", END_MARK.as_bytes()].concat();
        if let Some(at) =
            memchr::memmem::find(&bytes, &mark).filter(|at| at + MARK_LENGTH <= bytes.len())
        {
            self.found = bytes.drain(at..at + MARK_LENGTH).next_back();
        }
        if let Some(at) = memchr::memrchr(0, &bytes).filter(|&at| mark.starts_with(&bytes[at..])) {
            self.held = bytes.split_off(at);
        }
        bytes.into()
    }
}

/// What the marks have said so far.
#[derive(Default)]
pub struct Marks {
    /// Cancelled once both have come, when the step's own command is over.
    pub both: CancellationToken,
    pub when: Cell<Option<Instant>>,
    pub disk_full: Cell<Option<bool>>,
}

/// Returns when the engine closes the stream.
pub async fn pump(
    attached: &mut AttachContainerResults,
    logs: &Logs,
    marks: &Marks,
) -> Result<(), Fault> {
    let mut finders = [MarkFinder::default(), MarkFinder::default()];
    while let Some(chunk) = attached.output.next().await {
        let (stream, bytes) = match chunk.map_err(failed("pass on the job's output"))? {
            LogOutput::StdErr { message } => (Stream::Stderr, message),
            other => (Stream::Stdout, other.into_bytes()),
        };
        logs.write(stream, finders[stream as usize].pass(bytes)).await?;
        if let ([Some(last), Some(_)], None) =
            (finders.each_ref().map(|finder| finder.found), marks.when.get())
        {
            marks.when.set(Some(Instant::now()));
            marks.disk_full.set(Some(last == b'F'));
            marks.both.cancel();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_is_found_and_removed_wherever_the_chunks_break() {
        let stream = format!("a\0b\0probe\0\0{END_MARK}Flate");
        for size in 1..=stream.len() {
            let mut finder = MarkFinder::default();
            let chunks = stream.as_bytes().chunks(size);
            let passed: Vec<u8> =
                chunks.flat_map(|chunk| finder.pass(chunk.to_vec().into())).collect();
            assert_eq!(
                (&passed[..], finder.found),
                (&b"a\0b\0probe\0late"[..], Some(b'F')),
                "{size}"
            );
        }
    }
}
