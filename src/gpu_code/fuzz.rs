//! Damages real files at random, none of which may cause a panic. `PROBEGATE_FUZZ_ROUNDS` sets how
//! often each is damaged.

use std::fs;
use std::path::Path;

/// The headers and notes that we parse lie near these.
const MARKS: [&[u8]; 7] =
    [b"\x7fELF", b"__CLANG_OFF", b"CCOB", b"AMDGPU\0", b"KPAK", b"toc", b".vgpr_count"];
const NUMBERS: [u64; 6] = [0, 1, 0x7fff_ffff, 0xffff_ffff, 1 << 63, u64::MAX];

fn damage(bytes: &mut Vec<u8>, marks: &[usize], random: &mut fastrand::Rng) {
    let place = match random.u8(..4) {
        0 => random.usize(..bytes.len()),
        1 => bytes.len().saturating_sub(random.usize(1..2500)),
        _ => (marks[random.usize(..marks.len())] + random.usize(..200)).min(bytes.len() - 1),
    };
    match random.u8(..10) {
        0 => bytes.truncate(place + 1),
        1..5 => bytes[place] = random.u8(..),
        _ => {
            let number = NUMBERS[random.usize(..NUMBERS.len())].to_le_bytes();
            bytes[place & !3..].iter_mut().zip(number).for_each(|(byte, new)| *byte = new);
        }
    }
}

#[test]
fn a_damaged_file_is_read_or_refused_by_name() {
    let rounds = std::env::var("PROBEGATE_FUZZ_ROUNDS").map_or(150, |text| text.parse().unwrap());
    let captures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/captures/code-objects");
    let copy = tempfile::NamedTempFile::new().unwrap();
    let mut refused = 0;
    for entry in walkdir::WalkDir::new(captures).min_depth(2).sort_by_file_name() {
        let original = fs::read(entry.unwrap().path()).unwrap();
        let marks =
            MARKS.iter().flat_map(|mark| memchr::memmem::find_iter(&original, mark).take(3));
        let marks: Vec<_> = marks.collect();
        for seed in 0..rounds {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut bytes = original.clone();
            for _ in 0..random.u8(1..4) {
                damage(&mut bytes, &marks, &mut random);
            }
            fs::write(copy.path(), bytes).unwrap();
            match super::read(copy.path(), Path::new("damaged.so")) {
                Ok(files) => drop(super::changes(&files, &files)),
                Err(error) => {
                    assert!(error.to_string().starts_with("damaged.so is "), "{error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(refused > rounds, "{refused}");
}
