//! Reads one AMDGPU ELF file, which `files`, `bundle`, `kpack` or `embedded` has found. Its notes
//! describe its kernels in MessagePack. Its instructions are never read.

use anyhow::ensure;
use object::LittleEndian;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable};
use object::read::{ReadCache, ReadRef};

use super::descriptors::Descriptors;
use super::notes::{self, KernelNote, Note};
use super::problem::{unsupported, within_limit};
use super::waves::{Demand, Gpus};
use super::window::Window;
use super::{CodeObject, Kernel, Resources, TargetId};

pub type Elf = FileHeader64<LittleEndian>;

/// The type of the note that code objects have had since version 3, in ROCm 3.
const METADATA: u32 = 32;
const HSA_ABI: u8 = 64;
pub const BITCODE: &[u8] = b"BC\xc0\xde";
/// How many of a file's first bytes [`is_one`] needs.
pub const HEAD: u64 = 20;
const MAX_NOTES: u64 = 1 << 30;
/// No AMD GPU runs a larger one.
const MAX_WORKGROUP_SIZE: u64 = 1024;

impl KernelNote<'_> {
    fn kernel(&self, gpus: &Gpus, descriptors: &Descriptors) -> Kernel {
        let demand = Demand {
            wave_size: self.wave_size,
            vgpr: self.vgpr,
            register_blocks: descriptors.register_blocks(self.symbol),
            lds: self.lds,
            max_workgroup_size: self.max_workgroup_size.unwrap_or(MAX_WORKGROUP_SIZE),
        };
        let resources = Resources {
            vgpr: self.vgpr,
            agpr: self.agpr,
            sgpr: self.sgpr,
            lds: self.lds,
            scratch: self.scratch,
            vgpr_spills: self.vgpr_spills,
            sgpr_spills: self.sgpr_spills,
            waves: gpus.waves(&demand),
        };
        Kernel { symbol: self.name.to_owned(), resources }
    }
}

pub fn is_one(head: &[u8]) -> bool {
    head.starts_with(&elf::ELFMAG) && head.get(18..20) == Some(&elf::EM_AMDGPU.0.to_le_bytes())
}

pub fn require_elf(head: &[u8]) -> anyhow::Result<()> {
    if head.starts_with(BITCODE) {
        return Err(unsupported("bitcode that is yet to be linked"));
    }
    ensure!(head.starts_with(&elf::ELFMAG), "a code object is not an ELF file");
    Ok(())
}

fn notes<'a, R: ReadRef<'a>>(
    sections: &SectionTable<'a, Elf, R>,
    data: R,
) -> anyhow::Result<Vec<Note<'a>>> {
    let mut notes = Vec::new();
    for section in sections.iter().filter(|it| it.sh_type(LittleEndian) == elf::SHT_NOTE) {
        within_limit("a section of notes", section.sh_size(LittleEndian), MAX_NOTES, "bytes")?;
        let Some(mut each) = section.notes(LittleEndian, data)? else { continue };
        while let Some(note) = each.next()? {
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == METADATA {
                notes.push(notes::read(note.desc())?);
            }
        }
    }
    Ok(notes)
}

/// `named` is the target that its bundle gives it, which is the one that HIP goes by.
pub fn read(window: Window, named: Option<TargetId>) -> anyhow::Result<CodeObject> {
    if let Some(target) = named.clone().filter(TargetId::is_spirv) {
        return Ok(CodeObject { target, kernels: Vec::new() });
    }
    let head = window.head(HEAD)?;
    require_elf(&head)?;
    ensure!(is_one(&head), "a code object is not for an AMD GPU");
    let data = &ReadCache::new(window);
    let header = Elf::parse(data)?;
    let sections = header.sections(LittleEndian, data)?;
    if sections.is_empty() {
        return Err(unsupported("a code object with no table of sections"));
    }
    let notes = notes(&sections, data);
    // Those versions have other notes, and the oldest are not aligned as their sections claim.
    let is_old = head[7] == HSA_ABI && header.e_ident.abi_version == 0;
    if is_old && !notes.as_ref().is_ok_and(|notes| !notes.is_empty()) {
        return Err(unsupported("a code object of version 2 or earlier"));
    }
    let notes = notes?;
    let descriptors = Descriptors::read(&sections, data)?;
    if notes.is_empty() && !descriptors.is_empty() {
        return Err(unsupported("a code object with no notes on its kernels"));
    }
    let noted = notes.iter().find_map(|note| TargetId::in_triple(note.target?));
    let in_header =
        || TargetId::in_header(header.e_ident.abi_version, header.e_flags(LittleEndian).0);
    let Some(target) = named.or(noted).or_else(in_header) else {
        return Err(unsupported("for an unknown GPU"));
    };
    let gpus = Gpus::of(&target);
    let kernels = notes.iter().flat_map(|note| &note.kernels);
    let kernels = kernels.map(|it| it.kernel(&gpus, &descriptors)).collect();
    Ok(CodeObject { target, kernels })
}
