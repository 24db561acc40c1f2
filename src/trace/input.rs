//! Opens a trace file for the three readers. It unpacks gzip within a size limit, converts UTF-16 to
//! UTF-8, and counts the bytes for a progress bar.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::error::TraceError;

/// The longest CSV row, JSON string or database value.
pub const MAX_TEXT: usize = 4 << 20;
/// Real traces compress up to about a hundredfold. A hostile gzip file can reach a thousandfold.
const MAX_RATIO: u64 = 400;
const RATIO_FREE_BYTES: u64 = 64 << 20;
const MAX_UNPACKED: u64 = 256 << 30;

pub type Input = Box<dyn BufRead + Send>;

/// Bytes read and bytes to read, for a progress bar on another thread.
#[derive(Clone, Default)]
pub struct Meter {
    read: Arc<AtomicU64>,
    total: Arc<AtomicU64>,
}

impl Meter {
    /// The bytes read so far, and the total.
    pub fn position(&self) -> (u64, u64) {
        (self.read.load(Relaxed), self.total.load(Relaxed))
    }

    pub(super) fn expect(&self, bytes: u64) {
        self.total.store(bytes, Relaxed);
    }

    pub(super) fn advance(&self, bytes: u64) {
        self.read.fetch_add(bytes, Relaxed);
    }
}

struct Metered {
    file: File,
    meter: Meter,
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.meter.advance(count as u64);
        Ok(count)
    }
}

struct Unpacking {
    decoder: flate2::bufread::MultiGzDecoder<BufReader<Metered>>,
    unpacked: u64,
    limit: u64,
}

impl Read for Unpacking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let at = self.unpacked;
        let count = self.decoder.read(buffer).map_err(|error| {
            let remedy = super::error::DAMAGED;
            let problem = format!("gzip fails after {at} unpacked bytes ({error}): {remedy}");
            io::Error::new(io::ErrorKind::InvalidData, problem)
        })?;
        self.unpacked += count as u64;
        if self.unpacked > self.limit {
            let problem = format!(
                "it unpacks to over {} bytes, past the limit of {MAX_RATIO} times its size or {} \
                 GiB; if it is a real trace, gunzip it first",
                self.limit,
                MAX_UNPACKED >> 30
            );
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
        }
        Ok(count)
    }
}

fn buffered(reader: impl Read + Send + 'static) -> Input {
    Box::new(BufReader::with_capacity(32 << 10, reader))
}

pub struct Unpacked {
    pub input: Input,
    pub was_gzipped: bool,
}

/// The file's bytes, unpacked if it is gzipped.
pub fn bytes(path: &Path, meter: &Meter) -> Result<Unpacked, TraceError> {
    unpack(path, meter).map_err(|error| TraceError::io(path, error))
}

fn unpack(path: &Path, meter: &Meter) -> io::Result<Unpacked> {
    const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut reader = BufReader::with_capacity(32 << 10, Metered { file, meter: meter.clone() });
    if !reader.fill_buf()?.starts_with(GZIP_MAGIC) {
        return Ok(Unpacked { input: Box::new(reader), was_gzipped: false });
    }
    let limit = size.saturating_mul(MAX_RATIO).clamp(RATIO_FREE_BYTES, MAX_UNPACKED);
    let decoder = flate2::bufread::MultiGzDecoder::new(reader);
    let input = buffered(Unpacking { decoder, unpacked: 0, limit });
    Ok(Unpacked { input, was_gzipped: true })
}

/// The file's text. It is UTF-16 only if a byte-order mark says so.
pub fn text(path: &Path, meter: &Meter) -> Result<Input, TraceError> {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    decoder.utf8_passthru(true).strip_bom(true);
    Ok(buffered(decoder.build(bytes(path, meter)?.input)))
}
