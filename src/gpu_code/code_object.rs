//! Reads one AMDGPU ELF file, which `files`, `bundle` or `kpack` has found. Only its headers and
//! its notes are read. The notes describe its kernels in MessagePack.

use anyhow::{Context, bail, ensure};
use object::LittleEndian;
use object::elf::{self, FileHeader64};
use object::read::ReadCache;
use object::read::elf::{FileHeader, SectionHeader};
use serde::Deserialize;

use super::waves::{Demand, Gpus};
use super::window::Window;
use super::{CodeObject, Kernel, Resources, TargetId};

pub type Elf = FileHeader64<LittleEndian>;

/// The type of the note that code objects have had since version 3, in ROCm 3.
const METADATA: u32 = 32;
const MAX_NOTES: u64 = 1 << 30;
/// No AMD GPU runs a larger one.
const MAX_WORKGROUP_SIZE: u64 = 1024;

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(rename = "amdhsa.target", borrow)]
    target: Option<&'a str>,
    #[serde(rename = "amdhsa.kernels", default, borrow)]
    kernels: Vec<KernelMetadata<'a>>,
}

#[derive(Deserialize)]
struct KernelMetadata<'a> {
    #[serde(rename = ".name")]
    name: &'a str,
    #[serde(rename = ".vgpr_count")]
    vgpr: u64,
    #[serde(rename = ".agpr_count", default)]
    agpr: u64,
    #[serde(rename = ".sgpr_count")]
    sgpr: u64,
    #[serde(rename = ".group_segment_fixed_size")]
    lds: u64,
    #[serde(rename = ".private_segment_fixed_size")]
    scratch: u64,
    #[serde(rename = ".vgpr_spill_count", default)]
    vgpr_spills: u64,
    #[serde(rename = ".sgpr_spill_count", default)]
    sgpr_spills: u64,
    #[serde(rename = ".wavefront_size")]
    wave_size: u64,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_workgroup_size: Option<u64>,
}

impl KernelMetadata<'_> {
    fn kernel(&self, gpus: &Gpus) -> Kernel {
        let demand = Demand {
            wave_size: self.wave_size,
            vgpr: self.vgpr,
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

/// Hand-written assembly, such as Tensile's, may name its target only in the ELF header.
fn target_in_flags(flags: u32) -> Option<TargetId> {
    let processor = match flags & 0xff {
        0x2c => "gfx900",
        0x2f => "gfx906",
        0x30 => "gfx908",
        0x36 => "gfx1030",
        0x3f => "gfx90a",
        0x41 => "gfx1100",
        0x46 => "gfx1101",
        0x47 => "gfx1102",
        0x48 => "gfx1200",
        0x4a => "gfx1151",
        0x4c => "gfx942",
        0x4e => "gfx1201",
        0x4f => "gfx950",
        _ => return None,
    };
    let feature = |name: &str, shift: u32| match flags >> shift & 3 {
        2 => format!(":{name}-"),
        3 => format!(":{name}+"),
        _ => String::new(),
    };
    format!("{processor}{}{}", feature("sramecc", 10), feature("xnack", 8)).parse().ok()
}

/// `named` is the target that its bundle gives it, which is the one that HIP goes by.
pub fn read(window: Window, named: Option<TargetId>) -> anyhow::Result<CodeObject> {
    if let Some(target) = named.clone().filter(TargetId::is_spirv) {
        return Ok(CodeObject { target, kernels: Vec::new() });
    }
    let data = &ReadCache::new(window);
    let header = Elf::parse(data).context("a code object is not an ELF file")?;
    ensure!(
        header.e_machine(LittleEndian) == elf::EM_AMDGPU,
        "a code object is not for an AMD GPU"
    );
    let mut notes: Vec<Metadata> = Vec::new();
    for section in header.section_headers(LittleEndian, data)? {
        if section.sh_type(LittleEndian) == elf::SHT_NOTE {
            ensure!(
                section.sh_size(LittleEndian) <= MAX_NOTES,
                "notes are over the limit of 1 GiB"
            );
        }
        let Some(mut each) = section.notes(LittleEndian, data)? else { continue };
        while let Some(note) = each.next()? {
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == METADATA {
                notes.push(rmp_serde::from_slice(note.desc()).context("its kernels' notes")?);
            }
        }
    }
    ensure!(!notes.is_empty(), "a code object has no notes that describe its kernels");
    let noted = notes.iter().find_map(|note| TargetId::in_triple(note.target?));
    let Some(target) = named.or(noted).or(target_in_flags(header.e_flags(LittleEndian).0)) else {
        bail!("a code object names no GPU that probegate knows");
    };
    let gpus = Gpus::of(&target);
    let kernels = notes.iter().flat_map(|note| &note.kernels).map(|it| it.kernel(&gpus)).collect();
    Ok(CodeObject { target, kernels })
}
