//! Finds code objects and bundles among a program's other data, where no section announces them.
//! Mojo keeps its kernels in `.rodata`, for one.

use std::io::Read;

use memchr::memmem;

use super::window::Window;
use super::{Bundle, CodeFile, Unread, bundle, code_object};

/// A 64-bit little-endian ELF file for AMD's HSA runtime.
const CODE_OBJECT: &[u8] = b"\x7fELF\x02\x01\x01\x40";
const MARKS: [&[u8]; 3] = [CODE_OBJECT, bundle::PLAIN, bundle::COMPRESSED];
const CHUNK: u64 = 1 << 20;

/// The places at which one of the marks begins, in order.
fn marked_places(window: Window) -> std::io::Result<Vec<u64>> {
    let mut places = Vec::new();
    // Each chunk runs on into the next, so that no mark is split.
    let mut buffer = vec![0; window.size.min(CHUNK + bundle::PLAIN.len() as u64) as usize];
    for start in (0..window.size).step_by(CHUNK as usize) {
        buffer.truncate((window.size - start) as usize);
        window.after(start).read_exact(&mut buffer)?;
        let found = MARKS.iter().flat_map(|mark| memmem::find_iter(&buffer, mark));
        places.extend(found.map(|at| at as u64).filter(|&at| at < CHUNK).map(|at| start + at));
    }
    places.sort_unstable();
    Ok(places)
}

/// Adds what it finds to `file`.
pub fn search(window: Window, file: &mut CodeFile) -> anyhow::Result<()> {
    let mut end_of_last = 0;
    for place in marked_places(window)? {
        if place < end_of_last {
            continue;
        }
        let rest = window.after(place);
        let is_code_object = code_object::is_one(&rest.head(code_object::HEAD)?);
        let read = if is_code_object {
            code_object::read(rest, None).map(|object| (vec![object], 0))
        } else {
            bundle::read(rest).map(|parsed| (parsed.objects, parsed.size))
        };
        match read {
            Ok((objects, size)) => {
                end_of_last = place + size;
                file.bundles
                    .extend(Some(Bundle::loaded_on_demand(objects)).filter(Bundle::has_kernels));
            }
            Err(_) if is_code_object => {
                file.unread.get_or_insert(Unread::Embedded);
            }
            // A program that handles bundles has their marks as plain text.
            Err(_) => {}
        }
    }
    Ok(())
}
