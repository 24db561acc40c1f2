//! Finds a CSV file's header, and runs a reader's function on each row. A large file is parsed on
//! several threads. If a row there is bad or spans lines, the file is read again on one thread.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::row::{self, Dialect, Row, Span};
use crate::text::LONE_CARRIAGE_RETURN;
use crate::trace::error::{DAMAGED, TraceError, TraceErrorKind};
use crate::trace::input::{self, Input, MAX_TEXT, Meter};

/// How far down a title and blank rows may push the header.
const MAX_TITLE_LINES: u64 = 50;
/// Small enough to stay in a core's cache between reading and parsing.
const BLOCK: usize = 256 << 10;
const HEADER_WORDS: [&str; 9] = [
    "kernel_name",
    "correlation_id",
    "dispatch_id",
    "start_timestamp",
    "end_timestamp",
    "function",
    "domain",
    "logical_node_id",
    "agent_type",
];

pub struct Table {
    pub path: PathBuf,
    /// The names as written.
    pub header: Vec<String>,
    keys: Vec<String>,
    dialect: Dialect,
    input: Input,
    line: u64,
    pub unterminated: bool,
    pub has_rows: bool,
    rounded: AtomicBool,
}

fn key(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

fn trim_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

fn names(line: &[u8], delimiter: u8) -> Vec<String> {
    let mut names = Vec::new();
    let mut at = 0;
    while at <= line.len() {
        let end = row::field_end(line, at, delimiter).unwrap_or(line.len());
        names.push(String::from_utf8_lossy(row::unquote(&line[at..end])).into_owned());
        at = end + 1;
    }
    names
}

impl Table {
    /// Opens the file at its first row, or returns `None` if it has no header that we know.
    pub fn open(path: &Path, meter: &Meter) -> Result<Option<Self>, TraceError> {
        let mut table = Self {
            path: path.to_owned(),
            header: Vec::new(),
            keys: Vec::new(),
            dialect: Dialect { delimiter: b',', width: 0, text_column: 0, native: false },
            input: input::text(path, meter)?,
            line: 0,
            unterminated: false,
            has_rows: false,
            rounded: AtomicBool::new(false),
        };
        let mut line = Vec::new();
        while table.line < MAX_TITLE_LINES && table.append_line(&mut line)? {
            for delimiter in *b",;\t|" {
                table.header = names(&line, delimiter);
                table.keys = table.header.iter().map(|name| key(name)).collect();
                if HEADER_WORDS.iter().filter(|word| table.column(&[word]).is_some()).count() > 1 {
                    // Every row would be taken for part of the header.
                    if line.contains(&b'\r') {
                        return Err(table.error(TraceErrorKind::Unsupported, LONE_CARRIAGE_RETURN));
                    }
                    let text_column = table.column(&["kernel_name", "function", "name"]);
                    let rewritten = delimiter != b',' || table.column(&["guid"]).is_some();
                    table.dialect = Dialect {
                        delimiter,
                        width: table.header.len(),
                        text_column: text_column.unwrap_or(table.header.len() - 1),
                        native: line.starts_with(b"\"") && !rewritten,
                    };
                    return Ok(Some(table));
                }
            }
            line.clear();
        }
        Ok(None)
    }

    pub fn saw_rounded_time(&self) -> bool {
        self.rounded.load(Ordering::Relaxed)
    }

    /// The first of these columns that the file has.
    pub fn column(&self, keys: &[&str]) -> Option<usize> {
        keys.iter().find_map(|key| self.keys.iter().position(|own| own == key))
    }

    pub fn require(&self, names: &[&str]) -> Result<usize, TraceError> {
        names.iter().find_map(|name| self.column(&[&key(name)])).ok_or_else(|| {
            let name = names.join(" or ");
            let problem =
                format!("the header has no {name} column; use the file as it was written");
            self.error(TraceErrorKind::Damaged, problem)
        })
    }

    fn error(&self, kind: TraceErrorKind, problem: impl std::fmt::Display) -> TraceError {
        TraceError::new(kind, &self.path, problem).at_line(self.line)
    }

    /// Appends the next line, less its line end. Returns false at the end of the file.
    fn append_line(&mut self, buffer: &mut Vec<u8>) -> Result<bool, TraceError> {
        self.line += 1;
        let read = self.input.by_ref().take(MAX_TEXT as u64 + 1).read_until(b'\n', buffer);
        let count = read.map_err(|error| TraceError::io(&self.path, error).at_line(self.line))?;
        if count == 0 {
            return Ok(false);
        }
        if buffer.len() > MAX_TEXT {
            let problem = format!("a row is over the limit of {MAX_TEXT} bytes: {DAMAGED}");
            return Err(self.error(TraceErrorKind::OverLimit, problem));
        }
        self.unterminated = !buffer.ends_with(b"\n");
        buffer.truncate(trim_end(buffer).len());
        Ok(true)
    }

    fn row<'a>(
        header: &'a [String],
        dialect: Dialect,
        rounded: &'a AtomicBool,
        line: &'a [u8],
        spans: &'a [Span],
    ) -> Row<'a> {
        // A tool that quotes numbers too is one that doubles inner quotes.
        Row { line, spans, header, rounded, native: dialect.native && !line.ends_with(b"\"") }
    }

    /// Reads the next row, joining the lines of a text that holds newlines.
    fn next_row(&mut self, line: &mut Vec<u8>, spans: &mut [Span]) -> Result<bool, TraceError> {
        loop {
            line.clear();
            if !self.append_line(line)? {
                return Ok(false);
            }
            if !self.dialect.is_blank(line) {
                break;
            }
        }
        self.has_rows = true;
        let first = self.line;
        while self.dialect.split(line, spans).is_none() {
            line.push(b'\n');
            let joint = line.len();
            // A line that is a whole row cannot continue a text: the row before it is torn.
            if self.line - first > 1000
                || !self.append_line(line)?
                || self.dialect.split(&line[joint..], spans).is_some()
            {
                let width = self.dialect.width;
                let problem = format!("the row does not have the header's {width} fields");
                return Err(TraceError::damaged(&self.path, problem).at_line(first));
            }
        }
        Ok(true)
    }

    /// One field of the first row.
    pub fn peek(&mut self, column: usize) -> Result<Option<Vec<u8>>, TraceError> {
        let mut line = Vec::new();
        let mut spans = vec![(0, 0); self.dialect.width];
        if !self.next_row(&mut line, &mut spans)? {
            return Ok(None);
        }
        let row = Self::row(&self.header, self.dialect, &self.rounded, &line, &spans);
        Ok(Some(row.bytes(column).into()))
    }

    /// Parses every row, in order. `parse` has a scratch value for each thread.
    pub fn rows<S: Default, T: Send>(
        &mut self,
        parse: impl Fn(&mut S, &Row, &mut Vec<T>) -> Result<(), String> + Sync,
    ) -> Result<Vec<T>, TraceError> {
        if self.path.metadata().is_ok_and(|metadata| metadata.len() > 4 * BLOCK as u64) {
            if let Some(rows) = self.rows_in_parallel(&parse) {
                return Ok(rows);
            }
            // Only a reader that counts lines can join a multi-line row or name a bad one.
            let again = Self::open(&self.path, &Meter::default())?;
            *self = again.ok_or_else(|| {
                self.error(TraceErrorKind::StillBeingWritten, "the file changed while it was read")
            })?;
        }
        let mut line = Vec::new();
        let mut spans = vec![(0, 0); self.dialect.width];
        let mut scratch = S::default();
        let mut rows = Vec::new();
        while self.next_row(&mut line, &mut spans)? {
            let first = self.line - memchr::memchr_iter(b'\n', &line).count() as u64;
            let row = Self::row(&self.header, self.dialect, &self.rounded, &line, &spans);
            parse(&mut scratch, &row, &mut rows)
                .map_err(|problem| TraceError::damaged(&self.path, problem).at_line(first))?;
        }
        Ok(rows)
    }

    /// The fast path, for files whose every line is a good row; `None` for any other.
    fn rows_in_parallel<S: Default, T: Send>(
        &mut self,
        parse: &(impl Fn(&mut S, &Row, &mut Vec<T>) -> Result<(), String> + Sync),
    ) -> Option<Vec<T>> {
        let header = &self.header;
        let dialect = self.dialect;
        let rounded = &self.rounded;
        let blocks = Mutex::new(Blocks {
            input: &mut self.input,
            next: 0,
            stop: false,
            unterminated: false,
        });
        let done = Mutex::new(InOrder { rows: Vec::new(), next: 0, early: BTreeMap::new() });
        let work = || -> Option<()> {
            let mut buffer = Vec::new();
            let mut spans = vec![(0, 0); dialect.width];
            let mut scratch = S::default();
            loop {
                let number = blocks.lock().ok()?.take(&mut buffer)?;
                let length = buffer.len();
                if length == 0 {
                    return Some(());
                }
                let block = &buffer[..length];
                let mut rows = Vec::with_capacity(length / 256);
                let mut at = 0;
                for end in memchr::memchr_iter(b'\n', block) {
                    let line = trim_end(&block[at..end]);
                    at = end + 1;
                    if !dialect.is_blank(line) {
                        dialect.split(line, &mut spans)?;
                        let row = Self::row(header, dialect, rounded, line, &spans);
                        parse(&mut scratch, &row, &mut rows).ok()?;
                    }
                }
                done.lock().ok()?.add(number, rows);
            }
        };
        let work_or_stop_all = || {
            let finished = work();
            if finished.is_none()
                && let Ok(mut blocks) = blocks.lock()
            {
                blocks.stop = true;
            }
            finished
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(8);
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work_or_stop_all)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().ok()?)
        })?;
        self.unterminated = blocks.into_inner().ok()?.unterminated;
        self.has_rows = true;
        Some(done.into_inner().ok()?.rows)
    }
}

/// Hands out numbered blocks of whole lines.
struct Blocks<'a> {
    input: &'a mut Input,
    next: u64,
    stop: bool,
    /// The last line had no line end.
    unterminated: bool,
}

impl Blocks<'_> {
    /// Fills `buffer` with the next block, which is empty at the end of the file, and returns its
    /// number. `None` means that the fast path must give up.
    fn take(&mut self, buffer: &mut Vec<u8>) -> Option<u64> {
        if self.stop {
            return None;
        }
        buffer.resize(BLOCK, 0);
        let mut length = 0;
        while let count @ 1.. = self.input.read(&mut buffer[length..]).ok()? {
            length += count;
            if length == BLOCK {
                break;
            }
        }
        buffer.truncate(length);
        if length > 0 && !buffer.ends_with(b"\n") {
            let limit = MAX_TEXT - BLOCK;
            if self.input.take(limit as u64).read_until(b'\n', buffer).ok()? == limit {
                return None;
            }
            if !buffer.ends_with(b"\n") {
                self.unterminated = true;
                buffer.push(b'\n');
            }
        }
        self.next += 1;
        Some(self.next - 1)
    }
}

/// Joins the rows of blocks in the file's order.
struct InOrder<T> {
    rows: Vec<T>,
    next: u64,
    early: BTreeMap<u64, Vec<T>>,
}

impl<T> InOrder<T> {
    fn add(&mut self, number: u64, rows: Vec<T>) {
        self.early.insert(number, rows);
        while let Some(mut rows) = self.early.remove(&self.next) {
            self.rows.append(&mut rows);
            self.next += 1;
        }
    }
}
