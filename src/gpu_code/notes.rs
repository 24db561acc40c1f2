//! Reads the MessagePack note in which a code object describes its kernels. Most of it is about
//! their arguments, and serde takes twice as long to pass over those.

use anyhow::Context;
use rmp::{Marker, decode};

use super::problem::unsupported;

#[derive(Default)]
pub struct Note<'a> {
    pub target: Option<&'a str>,
    pub kernels: Vec<KernelNote<'a>>,
}

#[derive(Default)]
pub struct KernelNote<'a> {
    pub name: &'a str,
    /// That of its descriptor.
    pub symbol: &'a str,
    pub vgpr: u64,
    pub agpr: u64,
    pub sgpr: u64,
    pub lds: u64,
    pub scratch: u64,
    pub vgpr_spills: u64,
    pub sgpr_spills: u64,
    pub wave_size: u64,
    pub max_workgroup_size: Option<u64>,
}

/// What is still to be read.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn key(&mut self) -> Option<&'a [u8]> {
        let length = decode::read_str_len(&mut self.0).ok()?;
        self.take(length as usize)
    }

    fn text(&mut self) -> Option<&'a str> {
        std::str::from_utf8(self.key()?).ok()
    }

    fn number(&mut self) -> Option<u64> {
        decode::read_int(&mut self.0).ok()
    }

    /// A length that takes `size` bytes.
    fn length(&mut self, size: usize) -> Option<usize> {
        Some(self.take(size)?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }

    /// Passes over one value. rmp's own `MessageLen` panics on some damaged input.
    fn skip(&mut self) -> Option<()> {
        use Marker::*;
        let mut values_left = 1;
        while values_left > 0 {
            let (bytes, values_within) = match decode::read_marker(&mut self.0).ok()? {
                FixPos(_) | FixNeg(_) | Null | True | False => (0, 0),
                U8 | I8 => (1, 0),
                U16 | I16 => (2, 0),
                U32 | I32 | F32 => (4, 0),
                U64 | I64 | F64 => (8, 0),
                FixStr(length) => (length.into(), 0),
                Str8 | Bin8 => (self.length(1)?, 0),
                Str16 | Bin16 => (self.length(2)?, 0),
                Str32 | Bin32 => (self.length(4)?, 0),
                FixArray(count) => (0, count.into()),
                Array16 => (0, self.length(2)?),
                Array32 => (0, self.length(4)?),
                FixMap(count) => (0, 2 * usize::from(count)),
                Map16 => (0, 2 * self.length(2)?),
                Map32 => (0, 2 * self.length(4)?),
                // Notes have no extension types.
                _ => return None,
            };
            self.take(bytes)?;
            values_left = values_within.checked_add(values_left - 1)?;
        }
        Some(())
    }

    fn note(&mut self) -> Option<Note<'a>> {
        let mut note = Note::default();
        for _ in 0..decode::read_map_len(&mut self.0).ok()? {
            match self.key()? {
                b"amdhsa.target" => note.target = Some(self.text()?),
                b"amdhsa.kernels" => {
                    for _ in 0..decode::read_array_len(&mut self.0).ok()? {
                        note.kernels.push(self.kernel()?);
                    }
                }
                _ => self.skip()?,
            }
        }
        Some(note)
    }

    fn kernel(&mut self) -> Option<KernelNote<'a>> {
        let mut optional = KernelNote::default();
        let [mut vgpr, mut sgpr, mut lds, mut scratch, mut wave_size] = [None; 5];
        let mut name = None;
        for _ in 0..decode::read_map_len(&mut self.0).ok()? {
            match self.key()? {
                b".name" => name = Some(self.text()?),
                b".vgpr_count" => vgpr = Some(self.number()?),
                b".sgpr_count" => sgpr = Some(self.number()?),
                b".group_segment_fixed_size" => lds = Some(self.number()?),
                b".private_segment_fixed_size" => scratch = Some(self.number()?),
                b".wavefront_size" => wave_size = Some(self.number()?),
                b".symbol" => optional.symbol = self.text()?,
                b".agpr_count" => optional.agpr = self.number()?,
                b".vgpr_spill_count" => optional.vgpr_spills = self.number()?,
                b".sgpr_spill_count" => optional.sgpr_spills = self.number()?,
                b".max_flat_workgroup_size" => optional.max_workgroup_size = Some(self.number()?),
                _ => self.skip()?,
            }
        }
        Some(KernelNote {
            name: name?,
            vgpr: vgpr?,
            sgpr: sgpr?,
            lds: lds?,
            scratch: scratch?,
            wave_size: wave_size?,
            ..optional
        })
    }
}

pub fn read(bytes: &[u8]) -> anyhow::Result<Note<'_>> {
    if let Some(note) = Reader(bytes).note() {
        return Ok(note);
    }
    // If it is whole, then it lacks a key or has a value of another type.
    Reader(bytes).skip().context("its kernels' notes are not MessagePack")?;
    Err(unsupported("described by notes of another form"))
}
