//! Reads TheRock's kpack archives, which hold the code objects that its build takes out of
//! libraries. `files` finds the archives, and `code_object` reads what is in them.

use std::collections::BTreeMap;
use std::io::BufReader;

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::bundle::{unpack_object, unzstd};
use super::problem::{unsupported, within_limit};
use super::window::{Window, number};
use super::{Bundle, Unread, code_object};

pub const MAGIC: &[u8] = b"KPAK";
const MAX_CONTENTS: u64 = 256 << 20;

#[derive(Deserialize)]
struct Contents {
    compression_scheme: String,
    /// By library, and then by target.
    toc: BTreeMap<String, BTreeMap<String, Entry>>,
    /// Where each code object is, if they are not compressed.
    #[serde(default)]
    blobs: Vec<Blob>,
    #[serde(default)]
    zstd_offset: u64,
    #[serde(default)]
    zstd_size: u64,
}

#[derive(Deserialize)]
struct Entry {
    ordinal: usize,
    original_size: u64,
}

#[derive(Deserialize)]
struct Blob {
    offset: u64,
    size: u64,
}

/// What a library has in place of its code.
#[derive(Deserialize)]
struct Reference {
    kernel_name: String,
    kpack_search_paths: Vec<String>,
}

pub fn reference(section: Window) -> anyhow::Result<Unread> {
    let reference: Reference = rmp_serde::from_slice(&section.head(MAX_CONTENTS)?)
        .context("its reference to kpack archives")?;
    Ok(Unread::InKpack { binary: reference.kernel_name, places: reference.kpack_search_paths })
}

/// The data is a count, and then for each frame its size and its bytes.
fn frames(mut rest: Window) -> anyhow::Result<Vec<Window>> {
    let count = number(&mut rest.after(0), 4)?;
    rest = rest.after(4);
    let mut frames = Vec::new();
    for _ in 0..count {
        let size = number(&mut rest.after(0), 4)?;
        ensure!(size > 0, "a compressed code object is empty");
        frames.push(rest.part("a compressed code object", 4, size)?);
        rest = rest.after(4 + size);
    }
    Ok(frames)
}

pub fn read(window: Window) -> anyhow::Result<Vec<Bundle>> {
    let mut header = window.after(MAGIC.len() as u64);
    let version = number(&mut header, 4)?;
    if version != 1 {
        return Err(unsupported(format!("in a kpack archive of version {version}")));
    }
    let contents = window.after(number(&mut header, 8)?);
    within_limit("its table of contents", contents.size, MAX_CONTENTS, "bytes")?;
    let contents: Contents =
        rmp_serde::from_slice(&contents.head(MAX_CONTENTS)?).context("its table of contents")?;

    let is_compressed = contents.compression_scheme == "zstd-per-kernel";
    let parts = match &*contents.compression_scheme {
        "zstd-per-kernel" => {
            frames(window.part("its code", contents.zstd_offset, contents.zstd_size)?)?
        }
        "none" => {
            let parts = contents.blobs.iter().map(|it| window.part("its code", it.offset, it.size));
            parts.collect::<anyhow::Result<_>>()?
        }
        other => {
            return Err(unsupported(format!("in a kpack archive that is compressed as `{other}`")));
        }
    };
    let mut bundles = Vec::new();
    for (library, entries) in contents.toc {
        let mut objects = Vec::new();
        for (target, entry) in entries {
            let target = Some(target.parse().map_err(anyhow::Error::msg)?);
            let part = *parts.get(entry.ordinal).context("an entry has no code object")?;
            objects.push(if is_compressed {
                unpack_object(&mut unzstd(BufReader::new(part))?, entry.original_size, target)?
            } else {
                code_object::read(part, target)?
            });
        }
        bundles.push(Bundle { objects, taken_from: Some(library), ..Bundle::default() });
    }
    Ok(bundles)
}
