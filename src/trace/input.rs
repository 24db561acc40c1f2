//! Opens a file as UTF-8 bytes, however it was compressed or saved, within the stated limits.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::error::TraceError;

/// The longest CSV row, JSON string or database value.
pub const MAX_TEXT: usize = 4 << 20;
/// Real traces shrink up to about a hundredfold; the bomb that gzip allows is a thousandfold.
const MAX_RATIO: u64 = 400;
const RATIO_FREE_BYTES: u64 = 64 << 20;
const MAX_UNPACKED: u64 = 256 << 30;

pub type Input = Box<dyn BufRead + Send>;

/// Bytes read and bytes to read, for a progress bar on another thread.
#[derive(Clone, Default)]
pub struct Meter(Arc<(AtomicU64, AtomicU64)>);

impl Meter {
    pub fn position(&self) -> (u64, u64) {
        (self.0.0.load(Relaxed), self.0.1.load(Relaxed))
    }

    pub(super) fn expect(&self, bytes: u64) {
        self.0.1.store(bytes, Relaxed);
    }

    pub(super) fn advance(&self, bytes: u64) {
        self.0.0.fetch_add(bytes, Relaxed);
    }
}

struct Metered(File, Meter);

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.advance(count as u64))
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

/// Turns the lone carriage returns of a Mac spreadsheet into line ends.
struct MacLines(Input);

impl Read for MacLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        buffer[..count].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(count)
    }
}

fn buffered(reader: impl Read + Send + 'static) -> Input {
    Box::new(BufReader::with_capacity(32 << 10, reader))
}

/// The file's bytes, unpacked, and whether they needed it.
pub fn bytes(path: &Path, meter: &Meter) -> Result<(Input, bool), TraceError> {
    let open = || {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut reader = BufReader::with_capacity(32 << 10, Metered(file, meter.clone()));
        if !reader.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
            return io::Result::Ok((Box::new(reader) as Input, false));
        }
        let limit = size.saturating_mul(MAX_RATIO).clamp(RATIO_FREE_BYTES, MAX_UNPACKED);
        let decoder = flate2::bufread::MultiGzDecoder::new(reader);
        Ok((buffered(Unpacking { decoder, unpacked: 0, limit }), true))
    };
    open().map_err(|error| TraceError::io(path, error))
}

/// The file's text.
pub fn text(path: &Path, meter: &Meter) -> Result<Input, TraceError> {
    let decode = |mut input: Input| {
        if let Some(encoding) = crate::text::utf16(input.fill_buf()?) {
            let mut builder = encoding_rs_io::DecodeReaderBytesBuilder::new();
            input = buffered(builder.encoding(Some(encoding)).strip_bom(true).build(input));
        }
        if input.fill_buf()?.starts_with(b"\xef\xbb\xbf") {
            input.consume(3);
        }
        let start = input.fill_buf()?;
        let mac = !start.contains(&b'\n') && start.split_last().is_some_and(|s| s.1.contains(&13));
        io::Result::Ok(if mac { buffered(MacLines(input)) } else { input })
    };
    decode(bytes(path, meter)?.0).map_err(|error| TraceError::io(path, error))
}
