//! Finds the GPU code in a file, a wheel or a folder. It recognises each format by its first bytes,
//! and passes it to `bundle`, `kpack`, `code_object` or `embedded`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use object::read::ReadCache;
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian, elf};
use rayon::prelude::*;
use zip::result::ZipError;

use super::code_object::{self, Elf};
use super::problem::{Unsupported, explain, within_limit};
use super::window::Window;
use super::{Bundle, CodeFile, Unread, bundle, embedded, kpack};

/// A wheel's member is unpacked to a temporary file.
const MAX_MEMBER: u64 = 16 << 30;
/// A member of over this size may be at most `MAX_RATIO` times its packed size.
const LARGE_MEMBER: u64 = 64 << 20;
const MAX_RATIO: u64 = 200;
const TAR_MAGIC_AT: usize = 257;
const HEAD: u64 = 264;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Elf,
    Windows,
    Bundles,
    Kpack,
    StaticLibrary,
    Zip,
    /// A kind of file that may have GPU code, and that we do not open.
    Other(&'static str),
}

impl Format {
    fn of(head: &[u8]) -> Option<Self> {
        let compressed = Self::Other("a compressed file");
        let formats = [
            (&elf::ELFMAG[..], Self::Elf),
            (b"MZ", Self::Windows),
            (bundle::PLAIN, Self::Bundles),
            (bundle::COMPRESSED, Self::Bundles),
            (kpack::MAGIC, Self::Kpack),
            (b"!<arch>\ndebian-binary", Self::Other("a Debian package")),
            (b"!<arch>\n", Self::StaticLibrary),
            (b"!<thin>\n", Self::Other("a thin archive")),
            (b"PK\x03\x04", Self::Zip),
            (b"\xed\xab\xee\xdb", Self::Other("an RPM package")),
            (b"\x1f\x8b", compressed),
            (b"\x28\xb5\x2f\xfd", compressed),
            (b"\xfd7zXZ", compressed),
            (b"BZh", compressed),
            (b"7z\xbc\xaf", compressed),
            (b"AKS2", Self::Other("an archive of AOTriton's")),
            (code_object::BITCODE, Self::Other("LLVM bitcode")),
            (b"\x03\x02\x23\x07", Self::Other("SPIR-V")),
        ];
        let known = formats.into_iter().find(|(magic, _)| head.starts_with(magic));
        let is_tar = head.get(TAR_MAGIC_AT..).is_some_and(|rest| rest.starts_with(b"ustar"));
        known.map(|(_, format)| format).or(is_tar.then_some(Self::Other("a tar archive")))
    }

    /// The kind of file, if `read_binary` does not open it.
    fn unopened(self) -> Option<&'static str> {
        match self {
            Self::Zip => Some("a zip archive"),
            Self::Other(kind) => Some(kind),
            _ => None,
        }
    }
}

/// The files at or beneath `path` that have GPU code or may have some. It is called `name` in them
/// and in errors. Links within a folder are not followed, since each library has several.
pub fn read(path: &Path, name: &Path) -> anyhow::Result<Vec<CodeFile>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
        let entry = entry.map_err(|error| anyhow!("cannot read {}: {error}", name.display()))?;
        let is_file = if entry.depth() == 0 { path.is_file() } else { entry.file_type().is_file() };
        if is_file {
            files.push(entry);
        }
    }
    let each = files.par_iter().map(|entry| {
        let within = entry.path().strip_prefix(path).unwrap_or(entry.path());
        let name: PathBuf = name.join(within).components().collect();
        read_file(entry.path(), &name.display().to_string(), entry.depth() == 0)
    });
    // All are read before any error is chosen, so that it is always the first file's.
    let mut found = Vec::new();
    for files in each.collect::<Vec<_>>() {
        found.extend(files?);
    }
    Ok(found)
}

fn read_file(path: &Path, name: &str, is_named: bool) -> anyhow::Result<Vec<CodeFile>> {
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let window = Window::of_file(&file)?;
    let format = Format::of(&window.head(HEAD)?);
    // Other zip files in a folder, such as checkpoints, can be huge and hold no libraries.
    if name.ends_with(".whl") || (is_named && format == Some(Format::Zip)) {
        return read_wheel(window, name);
    }
    Ok(read_binary(window, name)?.into_iter().collect())
}

fn unopened(name: &str, kind: &'static str) -> CodeFile {
    CodeFile { path: name.into(), unread: Some(Unread::Unopened(kind)), ..CodeFile::default() }
}

fn read_wheel(window: Window, name: &str) -> anyhow::Result<Vec<CodeFile>> {
    let wheel = zip::ZipArchive::new(io::BufReader::new(window));
    let mut wheel = wheel.map_err(|error| explain(name, error.into()))?;
    let mut found = Vec::new();
    for index in 0..wheel.len() {
        let mut member = match wheel.by_index(index) {
            Err(ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_)) => {
                return Ok(vec![unopened(name, "a zip archive of an unusual kind")]);
            }
            member => member.map_err(|error| explain(name, error.into()))?,
        };
        let name = format!("{name}!{}", String::from_utf8_lossy(member.name_raw()));
        let mut head = Vec::new();
        let read = (&mut member).take(HEAD).read_to_end(&mut head);
        read.map_err(|error| explain(&name, error.into()))?;
        let Some(format) = Format::of(&head) else { continue };
        if let Some(kind) = format.unopened() {
            found.push(unopened(&name, kind));
            continue;
        }
        let (size, packed) = (member.size(), member.compressed_size());
        let copy = unpack(io::Cursor::new(head).chain(member), size, packed)
            .map_err(|it| explain(&name, it))?;
        found.extend(read_binary(Window::of_file(&copy)?, &name)?);
    }
    Ok(found)
}

fn unpack(member: impl Read, size: u64, packed: u64) -> anyhow::Result<File> {
    let limit = packed.saturating_mul(MAX_RATIO).clamp(LARGE_MEMBER, MAX_MEMBER);
    within_limit("once unpacked, it", size, limit, "bytes")?;
    let mut copy = io::BufWriter::with_capacity(1 << 20, tempfile::tempfile()?);
    let unpacked = io::copy(&mut member.take(size + 1), &mut copy)?;
    ensure!(unpacked == size, "it does not unpack to the size that it claims");
    Ok(copy.into_inner()?)
}

fn read_binary(window: Window, name: &str) -> anyhow::Result<Option<CodeFile>> {
    let Some(format) = Format::of(&window.head(HEAD)?) else { return Ok(None) };
    if let Some(kind) = format.unopened() {
        return Ok(Some(unopened(name, kind)));
    }
    let mut file = CodeFile { path: name.to_owned(), ..CodeFile::default() };
    let read = match format {
        Format::Elf => read_elf(window, &mut file),
        Format::Windows => read_without_sections(window, &mut file),
        Format::Bundles => read_bare_bundles(window, &mut file),
        Format::Kpack => kpack::read(window).map(|bundles| file.bundles = bundles),
        Format::StaticLibrary => read_static_library(window, &mut file),
        Format::Zip | Format::Other(_) => Ok(()),
    };
    if let Err(error) = read {
        let Unsupported(form) = error.downcast().map_err(|error| explain(name, error))?;
        file.unread = Some(Unread::Form(form));
    }
    Ok(Some(file).filter(|file| !file.bundles.is_empty() || file.unread.is_some()))
}

/// hipBLASLt compresses each GPU's code object into a bundle of its own.
fn read_bare_bundles(window: Window, file: &mut CodeFile) -> anyhow::Result<()> {
    file.bundles = bundle::read_all(window)?;
    file.is_bare = true;
    let processors: BTreeSet<_> = file.objects().map(|it| &it.target.processor).collect();
    let is_for_one_gpu = processors.len() == 1;
    file.bundles.iter_mut().for_each(|bundle| bundle.is_loaded_on_demand = is_for_one_gpu);
    Ok(())
}

/// A Windows library or a fully stripped program. What it has, HIP is taken to load as it starts.
fn read_without_sections(window: Window, file: &mut CodeFile) -> anyhow::Result<()> {
    embedded::search(window, file)?;
    file.bundles.iter_mut().for_each(|bundle| bundle.is_loaded_on_demand = false);
    Ok(())
}

fn read_static_library(window: Window, file: &mut CodeFile) -> anyhow::Result<()> {
    let data = &ReadCache::new(window);
    for member in ArchiveFile::parse(data)?.members() {
        let (offset, size) = member?.file_range();
        let member = window.part("a member", offset, size)?;
        match Format::of(&member.head(HEAD)?) {
            Some(Format::Elf) => read_elf(member, file)?,
            Some(Format::Other(_)) => {
                file.unread.get_or_insert(Unread::Unopened("an archive of bitcode or the like"));
            }
            _ => embedded::search(member, file)?,
        }
    }
    file.is_bare = false;
    if file.is_unopened() && !file.bundles.is_empty() {
        file.unread = None;
    }
    Ok(())
}

fn read_elf(window: Window, file: &mut CodeFile) -> anyhow::Result<()> {
    let head = window.head(code_object::HEAD)?;
    // HIP runs only on 64-bit little-endian machines.
    if let [_, _, _, _, class, byte_order, ..] = head[..] {
        let is_32_bit = class == 1;
        let is_64_bit_big_endian = class == 2 && byte_order == 2;
        if is_32_bit || is_64_bit_big_endian {
            return Ok(());
        }
    }
    if code_object::is_one(&head) {
        file.is_bare = true;
        file.bundles.push(Bundle::loaded_on_demand(vec![code_object::read(window, None)?]));
        return Ok(());
    }
    let data = &ReadCache::new(window);
    let sections = Elf::parse(data)?.sections(LittleEndian, data)?;
    if sections.is_empty() {
        return read_without_sections(window, file);
    }
    let mut fat_binaries = Vec::new();
    let mut offloading = None;
    let mut others = Vec::new();
    let mut unlinked = None;
    for section in sections.iter() {
        // A file of debug symbols has the sections' names and none of their bytes.
        let Some((offset, size)) = section.file_range(LittleEndian) else { continue };
        let name = sections.section_name(LittleEndian, section)?;
        let content = window.part("a section", offset, size);
        match name {
            b".hip_fatbin" => fat_binaries.push(content?),
            b".rocm_kpack_ref" => {
                file.unread = Some(kpack::reference(content?)?);
                return Ok(());
            }
            b".llvm.offloading" => offloading = Some(content?),
            _ if name.starts_with(bundle::PLAIN) && !name.windows(5).any(|it| it == b"host-") => {
                unlinked = Some("bitcode that is yet to be linked");
            }
            _ if section.sh_type(LittleEndian) == elf::SHT_PROGBITS && !is_not_data(name) => {
                others.push(content?);
            }
            _ => {}
        }
    }
    let before = file.bundles.len();
    // Clang's newer driver leaves that section beside the bundles that it made from it.
    if let Some(section) = offloading.filter(|_| fat_binaries.is_empty()) {
        embedded::search(section, file)?;
        unlinked = Some("in .llvm.offloading");
    }
    for section in fat_binaries {
        file.bundles.extend(bundle::read_all(section)?);
        unlinked = None;
    }
    if let Some(form) = unlinked.filter(|_| file.bundles.len() == before) {
        file.unread = Some(Unread::Form(form.into()));
    }
    others.into_iter().try_for_each(|section| embedded::search(section, file))
}

/// These sections are most of a large library, and are never where a program keeps a file.
fn is_not_data(section: &[u8]) -> bool {
    [&b".text"[..], b".debug", b".eh_frame"].iter().any(|start| section.starts_with(start))
}
