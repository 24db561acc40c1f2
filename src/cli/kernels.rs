//! `probegate kernels` prints the kernels that `gpu_code` reads from compiled code, or what changed
//! between two builds.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::ensure;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::flags::Format;
use super::print;
use super::status::Exit;
use crate::gpu_code::{self, Change, CodeFile, Resources, TargetId, Unread, demangle};
use crate::outcome::exit;
use crate::text;

/// How much of a kernel's name the text shows.
const MAX_NAME: usize = 160;

/// List the architectures and kernels in compiled code, or compare two builds
///
/// It exits 1 if there is no GPU code, and 4 if it cannot read the code that it found.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  probegate kernels dist/*.whl --arch gfx942\n  probegate kernels new/libops.so --against old/libops.so"
)]
pub struct Args {
    /// Libraries, programs, code objects, kpack archives, wheels or folders
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Show what changed since this build; exit 1 if something got worse, and 4 if the old build
    /// has no GPU code or some code cannot be read
    #[arg(long, value_name = "OLD")]
    against: Option<PathBuf>,
    /// Only the code for this architecture; may be repeated
    #[arg(long, value_name = "ARCH")]
    arch: Vec<TargetId>,
    /// How to print it
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Exit {
        let mut files = read(&self.paths)?;
        if let Some(old) = &self.against {
            let old = std::slice::from_ref(old);
            let mut old_files = read(old)?;
            // Other GPUs' files show which ones belong together, so `--arch` applies afterwards.
            let mut changes = gpu_code::changes(&old_files, &files);
            changes.retain(|change| change.arch.parse().ok().is_none_or(|it| self.wants(&it)));
            self.narrow(&mut old_files, old);
            self.narrow(&mut files, &self.paths);
            return self.compare(&old_files, &files, &changes);
        }
        self.narrow(&mut files, &self.paths);
        match self.format {
            Format::Text => print::with(|out| write_list(&files, out))?,
            Format::Json => print::json(&Listing::of(&files, &by_symbol(&files, Names::of)))?,
        }
        if files.is_empty() {
            print::aside(&format!("there is no {}", self.wanted()));
            return Ok(exit::WORKLOAD);
        }
        Ok(if files.iter().all(|file| file.bundles.is_empty()) { exit::UNPROVED } else { exit::OK })
    }

    fn wanted(&self) -> String {
        match &self.arch[..] {
            [] => "AMD GPU code".into(),
            archs => format!("GPU code for {}", text::list(archs)),
        }
    }

    fn wants(&self, target: &TargetId) -> bool {
        self.arch.is_empty() || self.arch.iter().any(|arch| target.is_meant_by(arch))
    }

    fn narrow(&self, files: &mut Vec<CodeFile>, paths: &[PathBuf]) {
        if !self.arch.is_empty() {
            self.keep_the_archs(files);
        }
        // Most folders have some compressed file. It matters only where there is nothing else.
        if !files.iter().all(CodeFile::is_unopened) {
            files.retain(|file| !file.is_unopened() || paths.iter().any(|it| *it == file.path));
        }
    }

    fn keep_the_archs(&self, files: &mut Vec<CodeFile>) {
        for file in files.iter_mut() {
            for bundle in &mut file.bundles {
                bundle.objects.retain(|it| self.wants(&it.target));
            }
            file.bundles.retain(|bundle| !bundle.objects.is_empty());
        }
        files.retain(|file| !file.bundles.is_empty() || file.unread.is_some());
    }

    fn compare(&self, old: &[CodeFile], new: &[CodeFile], changes: &[Change]) -> Exit {
        let is_read = |files: &[CodeFile]| files.iter().any(|file| !file.bundles.is_empty());
        for (files, side) in [(old, "--against"), (new, "the new build")] {
            for file in files {
                if let Some(unread) = &file.unread {
                    ensure!(
                        is_read(files),
                        "{side}: {}: {unread}; name its code objects",
                        file.path
                    );
                    print::aside(&text::line(&format!("note: {}: {unread}", file.path)));
                }
            }
        }

        match self.format {
            Format::Text => print::with(|out| write_changes(changes, out))?,
            Format::Json => print::json(&Changes { schema: 1, changes })?,
        }
        for (files, side) in [(old, "old"), (new, "new")] {
            if files.is_empty() {
                print::aside(&format!("the {side} build has no {}", self.wanted()));
            }
        }
        let is_worse = new.is_empty() || changes.iter().any(|change| change.worse);
        let is_unreadable = |file: &CodeFile| matches!(file.unread, Some(Unread::Form(_)));
        Ok(if is_worse {
            exit::WORKLOAD
        } else if old.is_empty() || old.iter().chain(new).any(is_unreadable) {
            exit::UNPROVED
        } else {
            exit::OK
        })
    }
}

fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<CodeFile>> {
    let mut files = Vec::new();
    for path in paths {
        files.extend(gpu_code::read(path, path)?);
    }
    Ok(files)
}

/// What `describe` makes of each symbol. A library has the same kernels for each architecture.
fn by_symbol<T: Send>(
    files: &[CodeFile],
    describe: impl Fn(&str) -> T + Sync,
) -> FxHashMap<&str, T> {
    let kernels = files.iter().flat_map(CodeFile::objects).flat_map(|object| &object.kernels);
    let symbols: FxHashSet<_> = kernels.map(|kernel| kernel.symbol.as_str()).collect();
    symbols.into_par_iter().map(|symbol| (symbol, describe(symbol))).collect()
}

fn shown(name: &str) -> String {
    text::line(&text::clip_middle(name, MAX_NAME).replace('\n', " "))
}

fn write_list(files: &[CodeFile], out: &mut dyn Write) -> io::Result<()> {
    let names = by_symbol(files, |symbol| shown(&demangle(symbol)));
    for file in files {
        let path = text::line(&file.path);
        if let Some(unread) = &file.unread {
            writeln!(out, "{path}: {}", text::line(&unread.to_string()))?;
        }
        for target in file.targets() {
            if target.is_spirv() {
                writeln!(out, "{path}: {target}, which HIP compiles for any GPU as it loads it")?;
                continue;
            }
            let objects = file.objects().filter(|object| object.target == *target);
            let kernels: Vec<_> = objects.flat_map(|object| &object.kernels).collect();
            writeln!(out, "{path}: {target}, {}", text::count(kernels.len(), "kernel"))?;
            writeln!(out, "  VGPR  AGPR  SGPR     LDS  scratch  spills  waves  kernel")?;
            for kernel in kernels {
                let Resources { vgpr, agpr, sgpr, lds, scratch, waves, .. } = kernel.resources;
                let spills = kernel.resources.spills();
                let waves = waves.map_or("?".into(), |waves| waves.to_string());
                let name = &names[kernel.symbol.as_str()];
                writeln!(
                    out,
                    "{vgpr:6}{agpr:6}{sgpr:6}{lds:8}{scratch:9}{spills:8}{waves:>7}  {name}"
                )?;
            }
        }
    }
    Ok(())
}

fn write_changes(changes: &[Change], out: &mut dyn Write) -> io::Result<()> {
    for change in changes {
        let arch = &change.arch;
        let file = text::line(&change.file);
        let Some(symbol) = &change.symbol else {
            if change.worse {
                writeln!(out, "worse    {arch}: the code that {file} had for it is gone")?;
            } else {
                writeln!(out, "added    {arch}: {file} has code for it now")?;
            }
            continue;
        };
        let name = shown(&demangle(symbol));
        match (&change.before, &change.after) {
            (Some(before), Some(after)) => {
                let word = if change.worse { "worse" } else { "changed" };
                writeln!(out, "{word:9}{arch}: {}\n         {name}", before.differences(after))?;
            }
            (Some(_), None) => writeln!(out, "removed  {arch}: {name}")?,
            (None, _) => writeln!(out, "added    {arch}: {name}")?,
        }
    }
    let worse = changes.iter().filter(|change| change.worse).count();
    writeln!(out, "{}, {worse} for the worse", text::count(changes.len(), "change"))
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Changes<'a> {
    /// The format's version.
    schema: u32,
    /// What changed, with the worst first.
    changes: &'a [Change],
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Listing<'a> {
    /// The format's version.
    schema: u32,
    /// The files that have GPU code.
    files: Vec<FileEntry<'a>>,
    /// Their kernels.
    kernels: Vec<KernelEntry<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct FileEntry<'a> {
    /// Its path, which for a member of a wheel is `WHEEL!MEMBER`.
    path: &'a str,
    /// The architectures that it has code for.
    archs: Vec<String>,
    /// Why some of its code is not listed.
    unread: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct KernelEntry<'a> {
    /// Its file's path.
    file: &'a str,
    /// Its architecture.
    arch: String,
    #[serde(flatten)]
    names: &'a Names,
    #[serde(flatten)]
    resources: &'a Resources,
}

/// These are most of a listing, so each is made into JSON only once.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Names {
    /// Its symbol.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    symbol: Box<RawValue>,
    /// Its demangled name.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    name: Box<RawValue>,
}

impl Names {
    fn of(symbol: &str) -> Self {
        let json = |text: &str| to_raw_value(text).unwrap_or_default();
        Self { symbol: json(symbol), name: json(&demangle(symbol)) }
    }
}

impl<'a> Listing<'a> {
    fn of(files: &'a [CodeFile], names: &'a FxHashMap<&str, Names>) -> Self {
        let mut listing = Self { schema: 1, files: Vec::new(), kernels: Vec::new() };
        for file in files {
            listing.files.push(FileEntry {
                path: &file.path,
                archs: file.targets().iter().map(ToString::to_string).collect(),
                unread: file.unread.as_ref().map(ToString::to_string),
            });
            for object in file.objects() {
                listing.kernels.extend(object.kernels.iter().map(|kernel| KernelEntry {
                    file: &file.path,
                    arch: object.target.to_string(),
                    names: &names[kernel.symbol.as_str()],
                    resources: &kernel.resources,
                }));
            }
        }
        listing
    }
}
