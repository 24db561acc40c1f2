//! Reads how many vector registers each kernel's descriptor makes the GPU allocate. The notes of a
//! kernel that was written in assembly may give fewer, as they often leave out its AGPRs.

use anyhow::Context;
use object::read::ReadRef;
use object::read::elf::{SectionHeader, SectionTable, Sym};
use object::{LittleEndian, SectionIndex, elf};
use rustc_hash::FxHashMap;

use super::code_object::Elf;

const SUFFIX: &[u8] = b".kd";
/// The place in a descriptor of `COMPUTE_PGM_RSRC1`, whose low six bits count blocks of registers.
const RSRC1: u64 = 48;

/// The blocks of registers that a work-item gets, by the descriptor's symbol.
pub struct Descriptors<'a>(FxHashMap<&'a [u8], u64>);

impl<'a> Descriptors<'a> {
    pub fn read<R: ReadRef<'a>>(
        sections: &SectionTable<'a, Elf, R>,
        data: R,
    ) -> anyhow::Result<Self> {
        let mut blocks = FxHashMap::default();
        // An object that is not yet linked has only the second table.
        let mut symbols = sections.symbols(LittleEndian, data, elf::SHT_DYNSYM)?;
        if symbols.is_empty() {
            symbols = sections.symbols(LittleEndian, data, elf::SHT_SYMTAB)?;
        }
        let mut last: (SectionIndex, &[u8]) = (SectionIndex(0), &[]);
        for (index, symbol) in symbols.enumerate() {
            if symbol.st_type() != elf::STT_OBJECT {
                continue;
            }
            let name = symbols.symbol_name(LittleEndian, symbol)?;
            let place = symbols.symbol_section(LittleEndian, symbol, index)?;
            let Some(place) = place.filter(|_| name.ends_with(SUFFIX)) else { continue };
            let section = sections.section(place)?;
            if last.0 != place {
                last = (place, section.data(LittleEndian, data)?);
            }
            let start = symbol.st_value(LittleEndian).checked_sub(section.sh_addr(LittleEndian));
            let byte = start.and_then(|start| last.1.get(start.checked_add(RSRC1)? as usize));
            let byte = byte.context("a kernel's descriptor lies outside its section")?;
            blocks.insert(name, u64::from(byte & 0x3f) + 1);
        }
        Ok(Self(blocks))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn register_blocks(&self, symbol: &str) -> Option<u64> {
        self.0.get(symbol.as_bytes()).copied()
    }
}
