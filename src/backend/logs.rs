//! Writes a step's stdout and stderr into the job's folder as the back end passes them on. It works
//! on a thread of its own, redacts secrets, caps each log's size, and notices a profiler that hangs
//! after an abort.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Destination, Follow};
use crate::outcome::Fault;
use crate::profiler;
use crate::secrets::{Originals, Redacting};
use crate::store::{FileKind, Role, create_file};

const MAX_TAIL: u64 = 1 << 20;
const MAX_LINE: usize = 4096;
/// After an abort, the profiler's handler often hangs. This much silence is taken for that.
/// See <https://github.com/ROCm/rocm-systems/pull/6875>.
const HANG_AFTER_ABORT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    fn kind(self) -> FileKind {
        if self == Self::Stdout { FileKind::Stdout } else { FileKind::Stderr }
    }
}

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
    fn new(file: File, cap: u64) -> Self {
        let tail_size = MAX_TAIL.min(cap / 4);
        Self {
            file,
            room: cap - tail_size,
            tail: Vec::new(),
            tail_size: tail_size as usize,
            dropped: 0,
        }
    }

    fn trim_tail(&mut self) {
        let excess = self.tail.len().saturating_sub(self.tail_size);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }

    /// Returns whether the cap was passed.
    fn finish(&mut self) -> io::Result<bool> {
        self.trim_tail();
        if self.dropped > 0 {
            write!(
                self.file,
                "\n[probegate: {} bytes are left out here; see limits.log]\n",
                self.dropped
            )?;
        }
        self.file.write_all(&self.tail)?;
        Ok(self.dropped > 0)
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

type EachLine<'a> = Option<&'a mut dyn FnMut(&[u8])>;

struct Follower {
    follow: Follow,
    name: String,
    /// The start of the line that is being written.
    line: Vec<u8>,
}

impl Follower {
    fn pass_on(&mut self, bytes: &[u8]) {
        let mut lines = Vec::new();
        split_lines(&mut self.line, bytes, &mut |line| {
            lines.extend(line);
            lines.push(b'\n');
        });
        if !lines.is_empty() {
            (self.follow)(&self.name, &lines);
        }
    }

    fn finish(mut self, rest: &[u8]) {
        self.pass_on(rest);
        if !self.line.is_empty() {
            self.pass_on(b"\n");
        }
    }
}

/// One log file.
pub struct Log {
    path: PathBuf,
    /// Its name in the job's folder.
    name: String,
    originals: Originals,
    /// What has been redacted and is yet to be written.
    redacting: Redacting<Vec<u8>>,
    file: Capped,
    unmasked: Option<Capped>,
    follower: Option<Follower>,
    /// The start of the line that is being written.
    line: Vec<u8>,
}

/// How a log was left.
pub struct Written {
    pub capped: bool,
    pub redacted: bool,
}

impl Log {
    pub fn create(to: &Destination, name: &str) -> Result<Self, Fault> {
        let path = to.folder.join(name);
        let cap = to.limits.log.0;
        let mut unmasked = None;
        if !to.secrets.is_empty() {
            let file = to.originals.new_file().map_err(|error| Fault::unwritable(&path, error))?;
            unmasked = Some(Capped::new(file, cap));
        }
        Ok(Self {
            name: name.into(),
            originals: to.originals.clone(),
            redacting: to.secrets.redacting(Vec::new()),
            file: Capped::new(create_file(&path)?, cap),
            unmasked,
            follower: to.follow.clone().map(|follow| Follower {
                follow,
                name: name.into(),
                line: Vec::new(),
            }),
            line: Vec::new(),
            path,
        })
    }

    /// Gives `each_line` the start of every line that these bytes complete, less its secrets.
    pub fn write(&mut self, bytes: &[u8], each_line: EachLine) -> Result<(), Fault> {
        self.write_all(bytes, each_line).map_err(|error| Fault::unwritable(&self.path, error))
    }

    fn write_all(&mut self, bytes: &[u8], each_line: EachLine) -> io::Result<()> {
        if let Some(unmasked) = &mut self.unmasked {
            unmasked.write_all(bytes)?;
        }
        self.redacting.write_all(bytes)?;
        let redacted = self.redacting.get_mut();
        self.file.write_all(redacted)?;
        if let Some(follower) = &mut self.follower {
            follower.pass_on(redacted);
        }
        if let Some(each_line) = each_line {
            split_lines(&mut self.line, redacted, each_line);
        }
        redacted.clear();
        Ok(())
    }

    pub fn finish(mut self, each_line: EachLine) -> Result<Written, Fault> {
        let finish = || {
            let (rest, redacted) = self.redacting.finish()?;
            self.file.write_all(&rest)?;
            if let Some(follower) = self.follower {
                follower.finish(&rest);
            }
            if let Some(each_line) = each_line {
                split_lines(&mut self.line, &rest, each_line);
                if !self.line.is_empty() {
                    each_line(&self.line);
                }
            }
            let mut capped = self.file.finish()?;
            if let Some(mut unmasked) = self.unmasked
                && redacted
            {
                capped |= unmasked.finish()?;
                self.originals.keep(&self.name, unmasked.file);
            }
            Ok(Written { capped, redacted })
        };
        finish().map_err(|error| Fault::unwritable(&self.path, error))
    }
}

fn split_lines(line: &mut Vec<u8>, bytes: &[u8], each_line: &mut dyn FnMut(&[u8])) {
    for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
        let text = piece.strip_suffix(b"\n");
        let room = MAX_LINE - line.len();
        let content = text.unwrap_or(piece);
        line.extend_from_slice(&content[..content.len().min(room)]);
        if text.is_some() {
            each_line(line);
            line.clear();
        }
    }
}

/// Follows what the profiler says of an abort.
#[derive(Default)]
struct AbortWatch {
    aborted: bool,
    /// The profiler itself aborted, so no trace can follow.
    fatal: bool,
}

impl AbortWatch {
    fn read(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        self.fatal |= profiler::log::is_fatal(&line);
        self.aborted =
            (self.aborted || profiler::log::is_abort(&line)) && !profiler::log::is_finalized(&line);
    }
}

pub struct Logs {
    chunks: mpsc::Sender<(Stream, Bytes)>,
    written: oneshot::Receiver<Result<Vec<(FileKind, Written)>, Fault>>,
    /// Cancelled if the step falls silent after an abort under the profiler.
    pub hung: CancellationToken,
}

impl Logs {
    pub fn start(to: Destination, role: Role, profiled: bool) -> Self {
        let (chunks, inbox) = mpsc::channel(16);
        let hung = CancellationToken::new();
        let watch = if profiled { Some(hung.clone()) } else { None };
        let (done, written) = oneshot::channel();
        let runtime = Handle::current();
        // Not one of the runtime's blocking threads, of which long jobs could take them all.
        std::thread::spawn(move || {
            let _ = done.send(write_logs(&to, role, inbox, watch, &runtime));
        });
        Self { chunks, written, hung }
    }

    /// If it fails, [`Self::finish`] says why.
    pub async fn write(&self, stream: Stream, bytes: Bytes) -> Result<(), Fault> {
        self.chunks.send((stream, bytes)).await.map_err(|_| Fault::runner("cannot write a log"))
    }

    pub async fn finish(self) -> Result<Vec<(FileKind, Written)>, Fault> {
        drop(self.chunks);
        let written = self.written;
        super::blocking(move || written.blocking_recv()).await?.map_err(Fault::internal)?
    }
}

fn write_logs(
    to: &Destination,
    role: Role,
    mut inbox: mpsc::Receiver<(Stream, Bytes)>,
    hung: Option<CancellationToken>,
    runtime: &Handle,
) -> Result<Vec<(FileKind, Written)>, Fault> {
    let [stdout, stderr] =
        Stream::BOTH.map(|own| Log::create(to, &(role.folder() + own.kind().file_name())));
    let mut logs = [stdout?, stderr?];
    let mut watch = AbortWatch::default();

    loop {
        let next = async {
            if let Some(hung) = &hung
                && (watch.aborted || watch.fatal)
            {
                match tokio::time::timeout(HANG_AFTER_ABORT, inbox.recv()).await {
                    Ok(chunk) => return chunk,
                    Err(_) => hung.cancel(),
                }
            }
            inbox.recv().await
        };
        let Some((stream, bytes)) = runtime.block_on(next) else { break };
        let log = &mut logs[stream as usize];
        if hung.is_some() && stream == Stream::Stderr {
            log.write(&bytes, Some(&mut |line| watch.read(line)))?;
        } else {
            log.write(&bytes, None)?;
        }
    }
    let mut written = Vec::new();
    for (stream, log) in Stream::BOTH.into_iter().zip(logs) {
        written.push((stream.kind(), log.finish(None)?));
    }
    Ok(written)
}
