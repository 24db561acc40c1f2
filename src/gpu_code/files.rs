//! Finds the GPU code in a file, a wheel or a folder. It recognises each format by its first bytes,
//! and passes it to `bundle`, `kpack` or `code_object`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use object::read::ReadCache;
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian, elf};

use super::code_object::{self, Elf};
use super::window::Window;
use super::{Bundle, CodeFile, Unread, bundle, kpack};

/// A wheel's member is unpacked to a temporary file.
const MAX_MEMBER: u64 = 16 << 30;
/// A member of over this size may be at most `MAX_RATIO` times its packed size.
const LARGE_MEMBER: u64 = 64 << 20;
const MAX_RATIO: u64 = 200;
const HEAD: u64 = 24;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Elf,
    Bundles,
    Kpack,
    StaticLibrary,
    Zip,
}

impl Format {
    fn of(head: &[u8]) -> Option<Self> {
        let formats = [
            (&elf::ELFMAG[..], Self::Elf),
            (bundle::PLAIN, Self::Bundles),
            (bundle::COMPRESSED, Self::Bundles),
            (kpack::MAGIC, Self::Kpack),
            (b"!<arch>\n", Self::StaticLibrary),
            (b"PK\x03\x04", Self::Zip),
        ];
        formats.into_iter().find(|(magic, _)| head.starts_with(magic)).map(|(_, format)| format)
    }
}

/// The files that have GPU code at or beneath `path`, which is called `name` in them and in errors.
/// Links within a folder are not followed, since each library has several.
pub fn read(path: &Path, name: &Path) -> anyhow::Result<Vec<CodeFile>> {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
        let entry = entry.map_err(|error| anyhow!("cannot read {}: {error}", name.display()))?;
        let is_file = if entry.depth() == 0 { path.is_file() } else { entry.file_type().is_file() };
        if is_file {
            let within = entry.path().strip_prefix(path).unwrap_or(entry.path());
            let name: std::path::PathBuf = name.join(within).components().collect();
            read_file(entry.path(), &name.display().to_string(), entry.depth() == 0, &mut found)?;
        }
    }
    Ok(found)
}

fn damaged(name: &str) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |error| anyhow!("{name} is cut or damaged ({error:#}); build or download it again")
}

fn read_file(
    path: &Path,
    name: &str,
    is_named: bool,
    found: &mut Vec<CodeFile>,
) -> anyhow::Result<()> {
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let window = Window::of_file(&file)?;
    let format = Format::of(&window.head(HEAD)?);
    // Other zip files in a folder, such as checkpoints, can be huge and hold no libraries.
    if name.ends_with(".whl") || (is_named && format == Some(Format::Zip)) {
        return read_wheel(window, name, found);
    }
    read_binary(window, name, found)
}

fn read_wheel(window: Window, name: &str, found: &mut Vec<CodeFile>) -> anyhow::Result<()> {
    let wheel = zip::ZipArchive::new(io::BufReader::new(window));
    let mut wheel = wheel.map_err(|error| damaged(name)(error.into()))?;
    for index in 0..wheel.len() {
        let mut member = wheel.by_index(index).map_err(|error| damaged(name)(error.into()))?;
        let member_name = format!("{name}!{}", String::from_utf8_lossy(member.name_raw()));
        let size = member.size();
        let packed = member.compressed_size();
        if let Some(copy) = unpack(&mut member, size, packed).map_err(damaged(&member_name))? {
            read_binary(Window::of_file(&copy)?, &member_name, found)?;
        }
    }
    Ok(())
}

/// `None` if the member is not of a kind that holds GPU code.
fn unpack(member: &mut impl Read, size: u64, packed: u64) -> anyhow::Result<Option<File>> {
    let mut head = Vec::new();
    member.take(HEAD).read_to_end(&mut head)?;
    if Format::of(&head).is_none_or(|format| format == Format::Zip) {
        return Ok(None);
    }
    ensure!(
        size <= MAX_MEMBER && (size <= LARGE_MEMBER || size / MAX_RATIO <= packed),
        "it claims to unpack to {size} bytes, over the limit of 16 GiB or {MAX_RATIO} times its size"
    );
    let mut copy = io::BufWriter::with_capacity(1 << 20, tempfile::tempfile()?);
    copy.write_all(&head)?;
    let rest = io::copy(&mut member.take(size + 1), &mut copy)?;
    ensure!(head.len() as u64 + rest == size, "it does not unpack to the size that it claims");
    Ok(Some(copy.into_inner()?))
}

fn read_binary(window: Window, name: &str, found: &mut Vec<CodeFile>) -> anyhow::Result<()> {
    let mut file = CodeFile { path: name.to_owned(), bundles: Vec::new(), unread: None };
    let read = match Format::of(&window.head(HEAD)?) {
        Some(Format::Elf) => read_elf(window, &mut file),
        Some(Format::Bundles) => bundle::read_all(window).map(|bundles| file.bundles = bundles),
        Some(Format::Kpack) => kpack::read(window).map(|bundles| file.bundles = bundles),
        Some(Format::StaticLibrary) => read_static_library(window, &mut file),
        Some(Format::Zip) | None => Ok(()),
    };
    read.map_err(damaged(name))?;
    if !file.bundles.is_empty() || file.unread.is_some() {
        found.push(file);
    }
    Ok(())
}

fn read_static_library(window: Window, file: &mut CodeFile) -> anyhow::Result<()> {
    let data = &ReadCache::new(window);
    for member in ArchiveFile::parse(data)?.members() {
        let (offset, size) = member?.file_range();
        let member = window.part("a member", offset, size)?;
        if Format::of(&member.head(HEAD)?) == Some(Format::Elf) {
            read_elf(member, file)?;
        }
    }
    Ok(())
}

fn read_elf(window: Window, file: &mut CodeFile) -> anyhow::Result<()> {
    // HIP runs only on 64-bit little-endian machines.
    if let [_, _, _, _, class, byte_order] = window.head(6)?[..] {
        let is_32_bit = class == 1;
        let is_64_bit_big_endian = class == 2 && byte_order == 2;
        if is_32_bit || is_64_bit_big_endian {
            return Ok(());
        }
    }
    let data = &ReadCache::new(window);
    let header = Elf::parse(data)?;
    if header.e_machine(LittleEndian) == elf::EM_AMDGPU {
        let objects = vec![code_object::read(window, None)?];
        file.bundles.push(Bundle { objects, taken_from: None });
        return Ok(());
    }
    let sections = header.sections(LittleEndian, data)?;
    let mut fat_binaries = Vec::new();
    for section in sections.iter() {
        // A file of debug symbols has the sections' names and none of their bytes.
        let Some((offset, size)) = section.file_range(LittleEndian) else { continue };
        let name = sections.section_name(LittleEndian, section)?;
        let content = || window.part("a section", offset, size);
        match name {
            b".hip_fatbin" => fat_binaries.push(content()?),
            b".rocm_kpack_ref" => {
                file.unread = Some(kpack::reference(content()?)?);
                return Ok(());
            }
            b".llvm.offloading" => file.unread = Some(Unread::Form("in .llvm.offloading")),
            _ if name.starts_with(bundle::PLAIN) && !name.windows(5).any(|it| it == b"host-") => {
                file.unread = Some(Unread::Form("bitcode that is yet to be linked"));
            }
            _ => {}
        }
    }
    for section in fat_binaries {
        file.bundles.extend(bundle::read_all(section)?);
        // Clang's newer driver leaves that section beside the bundles that it made from it.
        file.unread = None;
    }
    Ok(())
}
