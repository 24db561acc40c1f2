//! Passes a container's output to the step's logs, for `sandbox`. `supervise.sh` ends each stream
//! with a mark. Without that, a connection that was cut would look like a job that had finished its
//! output.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use bollard::container::{AttachContainerResults, LogOutput};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::engine::failed;
use super::trailer::Trailer;
use crate::backend::{Logs, Stream};
use crate::outcome::Fault;

/// After a NUL, this ends each log.
pub const END_MARK: &str = "probegate:end";
/// The rest of a longer trailer is dropped.
const MAX_TRAILER: usize = 64 << 10;

/// Splits one stream at its mark.
#[derive(Default)]
struct MarkFinder {
    /// What may be the start of the mark.
    held: Vec<u8>,
    /// What has come since the mark.
    trailer: Option<Vec<u8>>,
}

impl MarkFinder {
    /// Returns the part that belongs to the log.
    fn pass(&mut self, chunk: Bytes) -> Bytes {
        if let Some(trailer) = &mut self.trailer {
            if trailer.len() < MAX_TRAILER {
                trailer.extend_from_slice(&chunk);
            }
            return Bytes::new();
        }
        if self.held.is_empty() && memchr::memchr(0, &chunk).is_none() {
            return chunk;
        }
        let mut bytes = [std::mem::take(&mut self.held), chunk.into()].concat();
        let mark = [b"\0", END_MARK.as_bytes()].concat();
        if let Some(at) = memchr::memmem::find(&bytes, &mark) {
            self.trailer = Some(bytes.split_off(at + mark.len()));
            bytes.truncate(at);
        } else if let Some(at) =
            memchr::memrchr(0, &bytes).filter(|&at| mark.starts_with(&bytes[at..]))
        {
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
    /// What has followed the mark on stdout.
    pub trailer: RefCell<Trailer>,
    /// Cancelled once both have come, and the trailer says that the step has succeeded.
    pub success: CancellationToken,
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
        let [Some(trailer), Some(_)] = finders.each_ref().map(|it| &it.trailer) else { continue };
        marks.when.set(marks.when.get().or(Some(Instant::now())));
        marks.both.cancel();
        marks.trailer.replace(Trailer::parse(trailer));
        if marks.trailer.borrow().has_succeeded {
            marks.success.cancel();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_is_found_and_removed_wherever_the_chunks_break() {
        let stream = format!("a\0b\0probe\0\0{END_MARK}fa\0E\0");
        for size in 1..=stream.len() {
            let mut finder = MarkFinder::default();
            let chunks = stream.as_bytes().chunks(size);
            let passed: Vec<u8> =
                chunks.flat_map(|chunk| finder.pass(chunk.to_vec().into())).collect();
            assert_eq!(passed, b"a\0b\0probe\0", "{size}");
            assert_eq!(finder.trailer.unwrap(), b"fa\0E\0", "{size}");
        }
    }
}
