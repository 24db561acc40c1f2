//! Reads Clang's offload bundles, plain or compressed. A linker leaves them one after another in
//! one section. Each entry goes to `code_object`.

use std::io::{self, BufRead, BufReader, Read, Seek};

use anyhow::{Context, ensure};
use md5::{Digest, Md5};
use rayon::prelude::*;

use super::problem::{unsupported, within_limit};
use super::window::{Window, number};
use super::{Bundle, CodeObject, TargetId, code_object};

pub const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED: &[u8] = b"CCOB";

const MAX_ENTRIES: u64 = 1000;
const MAX_ID: u64 = 1000;
/// One compressed code object is held in memory.
pub const MAX_UNPACKED_OBJECT: u64 = 2 << 30;
const MAX_UNPACKED_BUNDLE: u64 = 16 << 30;
/// A linker aligns each bundle to a page.
const PADDING: u64 = 4096;

struct Entry {
    offset: u64,
    size: u64,
    /// `None` for the host's entry, or for another vendor's GPU.
    target: Option<TargetId>,
}

struct Table {
    entries: Vec<Entry>,
    /// Its own size in bytes.
    size: u64,
}

impl Table {
    fn read(reader: &mut impl Read) -> anyhow::Result<Self> {
        let mut magic = [0; PLAIN.len()];
        reader.read_exact(&mut magic)?;
        ensure!(magic == PLAIN, "it does not begin as a bundle does");
        let count = number(reader, 8)?;
        within_limit("it", count, MAX_ENTRIES, "entries")?;
        let mut table = Self { entries: Vec::new(), size: PLAIN.len() as u64 + 8 };
        for _ in 0..count {
            let offset = number(reader, 8)?;
            let size = number(reader, 8)?;
            let length = number(reader, 8)?;
            within_limit("a name", length, MAX_ID, "bytes")?;
            let mut id = vec![0; length as usize];
            reader.read_exact(&mut id)?;
            let id = String::from_utf8_lossy(&id);
            let target = TargetId::in_triple(&id);
            if target.is_none() && id.contains("amdhsa") {
                return Err(unsupported(format!("for the target `{id}`")));
            }
            table.entries.push(Entry { offset, size, target });
            table.size += 24 + length;
        }
        Ok(table)
    }
}

/// A bundle, and how many bytes of its file it takes.
pub struct Parsed {
    pub objects: Vec<CodeObject>,
    pub size: u64,
}

/// Reads the bundle at the start of `window`.
pub fn read(window: Window) -> anyhow::Result<Parsed> {
    let is_compressed = window.head(COMPRESSED.len() as u64)? == COMPRESSED;
    if is_compressed { read_compressed(window) } else { read_plain(window) }
}

pub fn read_all(mut rest: Window) -> anyhow::Result<Vec<Bundle>> {
    let mut bundles = Vec::new();
    while rest.size > 0 {
        let head = rest.head(PADDING)?;
        let zeros = head.iter().take_while(|&&byte| byte == 0).count();
        if zeros > 0 {
            rest = rest.after(zeros as u64);
            continue;
        }
        let parsed = read(rest).with_context(|| format!("bundle {}", bundles.len() + 1))?;
        bundles.push(Bundle { objects: parsed.objects, ..Bundle::default() });
        rest = rest.after(parsed.size);
    }
    bundles.retain(|bundle| !bundle.objects.is_empty());
    Ok(bundles)
}

fn read_plain(window: Window) -> anyhow::Result<Parsed> {
    let table = Table::read(&mut BufReader::new(window))?;
    let mut size = table.size;
    let mut parts = Vec::new();
    for entry in table.entries {
        let part = window.part("an entry", entry.offset, entry.size)?;
        size = size.max(entry.offset + entry.size);
        if entry.target.is_some() {
            parts.push((part, entry.target));
        }
    }
    let objects = parts.into_par_iter().map(|(part, target)| code_object::read(part, target));
    let objects: Vec<_> = objects.collect();
    Ok(Parsed { objects: objects.into_iter().collect::<anyhow::Result<_>>()?, size })
}

fn read_compressed(window: Window) -> anyhow::Result<Parsed> {
    let mut reader = BufReader::new(window.after(COMPRESSED.len() as u64));
    let version = number(&mut reader, 2)?;
    let method = number(&mut reader, 2)?;
    let width = match version {
        1 | 2 => 4,
        3 => 8,
        _ => return Err(unsupported(format!("compressed in version {version} of Clang's format"))),
    };
    if version > 1 {
        // From version 2 the header gives the packed size, which must fit in the file.
        let packed_size = number(&mut reader, width)?;
        window.part("it", 0, packed_size)?;
    }
    let unpacked_size = number(&mut reader, width)?;
    within_limit("once unpacked, it", unpacked_size, MAX_UNPACKED_BUNDLE, "bytes")?;
    let mut checksum = [0; 8];
    reader.read_exact(&mut checksum)?;

    let stream: Box<dyn Read> = match method {
        0 => Box::new(flate2::bufread::ZlibDecoder::new(&mut reader)),
        1 => Box::new(unzstd(&mut reader)?),
        _ => return Err(unsupported(format!("compressed by Clang's method {method}"))),
    };
    let objects = read_checked(stream, unpacked_size, checksum)?;
    Ok(Parsed { objects, size: COMPRESSED.len() as u64 + reader.stream_position()? })
}

fn read_checked(
    stream: impl Read,
    size: u64,
    checksum: [u8; 8],
) -> anyhow::Result<Vec<CodeObject>> {
    let mut unpacked = Checked { stream: stream.take(size + 1), md5: Md5::new(), count: 0 };
    let objects = read_unpacked(&mut unpacked, size)?;
    ensure!(unpacked.count == size, "it does not unpack to the size that it claims");
    ensure!(unpacked.md5.finalize()[..8] == checksum, "its checksum is wrong");
    Ok(objects)
}

pub fn unzstd(reader: impl BufRead) -> io::Result<impl Read> {
    let mut decoder = zstd::Decoder::with_buffer(reader)?.single_frame();
    // Clang looks back over whole code objects, since they are much alike.
    decoder.window_log_max(31)?;
    Ok(decoder)
}

/// Holds one code object at a time.
fn read_unpacked(stream: &mut Checked<impl Read>, size: u64) -> anyhow::Result<Vec<CodeObject>> {
    let mut entries = Table::read(stream)?.entries;
    entries.retain(|entry| entry.target.is_some());
    entries.sort_by_key(|entry| entry.offset);
    let mut objects = Vec::new();
    for entry in entries {
        let fits = entry.offset.checked_add(entry.size).is_some_and(|end| end <= size);
        let gap = entry.offset.checked_sub(stream.count);
        let gap = gap.filter(|&gap| fits && gap <= MAX_UNPACKED_OBJECT);
        let gap = gap.context("an entry lies outside it, or overlaps another")?;
        io::copy(&mut stream.take(gap), &mut io::sink())?;
        objects.push(unpack_object(stream, entry.size, entry.target)?);
    }
    // Only padding can follow. The caller finds any more than this to be the wrong size.
    io::copy(&mut stream.take(1 << 20), &mut io::sink())?;
    Ok(objects)
}

/// Reads a code object of `size` bytes from a stream that is being unpacked.
pub fn unpack_object(
    stream: &mut impl Read,
    size: u64,
    target: Option<TargetId>,
) -> anyhow::Result<CodeObject> {
    within_limit("a code object", size, MAX_UNPACKED_OBJECT, "bytes")?;
    let mut stream = stream.take(size);
    let mut bytes = Vec::new();
    (&mut stream).take(4).read_to_end(&mut bytes)?;
    if !target.as_ref().is_some_and(TargetId::is_spirv) {
        code_object::require_elf(&bytes)?;
    }
    stream.read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 == size, "a code object is shorter than it claims");
    code_object::read(Window::of_bytes(&bytes), target)
}

/// Counts and digests what passes through it.
struct Checked<R> {
    stream: R,
    md5: Md5,
    count: u64,
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.md5.update(&buffer[..count]);
        self.count += count as u64;
        Ok(count)
    }
}
