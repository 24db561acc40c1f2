//! Works out how many waves of a kernel fit in one SIMD, by the rules that LLVM uses for vector
//! registers and LDS. `code_object` adds that to each kernel's resources.

use super::TargetId;

const KIB: u64 = 1024;
/// The SIMDs that share one LDS: those of a compute unit, or on RDNA of a workgroup processor.
const SIMDS: u64 = 4;

/// What a kernel takes.
pub struct Demand {
    pub wave_size: u64,
    /// As its notes give them.
    pub vgpr: u64,
    /// As its descriptor gives them, if it has one. These are what the GPU allocates.
    pub register_blocks: Option<u64>,
    /// Bytes for each workgroup.
    pub lds: u64,
    pub max_workgroup_size: u64,
}

/// What a GPU has.
#[derive(Clone, Copy)]
struct Capacity {
    /// Each lane's vector registers on one SIMD, for waves of `wave_size` lanes.
    registers: u64,
    /// A wave's registers are rounded up to a multiple of this.
    granule: u64,
    /// The registers in each of the blocks that a descriptor counts.
    block: u64,
    wave_size: u64,
    max_waves: u64,
    lds: u64,
}

impl Capacity {
    fn of(processor: &str) -> Option<Self> {
        let gfx9 = Self {
            registers: 256,
            granule: 4,
            block: 4,
            wave_size: 64,
            max_waves: 10,
            lds: 64 * KIB,
        };
        let cdna = Self { registers: 512, granule: 8, block: 8, max_waves: 8, ..gfx9 };
        let rdna = Self {
            registers: 1024,
            granule: 16,
            block: 8,
            wave_size: 32,
            max_waves: 16,
            lds: 128 * KIB,
        };
        Some(match processor {
            "gfx900" | "gfx902" | "gfx904" | "gfx906" | "gfx908" | "gfx909" | "gfx90c" => gfx9,
            "gfx90a" | "gfx940" | "gfx941" | "gfx942" => cdna,
            "gfx950" => Self { lds: 160 * KIB, ..cdna },
            "gfx1010" | "gfx1011" | "gfx1012" | "gfx1013" => {
                Self { granule: 8, max_waves: 20, ..rdna }
            }
            "gfx1030" | "gfx1031" | "gfx1032" | "gfx1033" | "gfx1034" | "gfx1035" | "gfx1036"
            | "gfx1102" | "gfx1103" | "gfx1150" | "gfx1152" | "gfx1153" => rdna,
            "gfx1100" | "gfx1101" | "gfx1151" | "gfx1200" | "gfx1201" => {
                Self { registers: 1536, granule: 24, ..rdna }
            }
            "gfx1250" | "gfx1250-strict" | "gfx1251" => Self { block: 16, lds: 320 * KIB, ..rdna },
            _ => return None,
        })
    }

    fn waves(&self, demand: &Demand) -> Option<u64> {
        // On RDNA, a wave of 64 lanes takes twice the room.
        let share = if demand.wave_size > self.wave_size { 2 } else { 1 };
        let vgpr = demand.register_blocks.map_or(demand.vgpr, |blocks| blocks * self.block / share);
        let taken = vgpr.max(1).checked_next_multiple_of(self.granule / share)?;
        let by_registers = self.registers / share / taken;
        let by_lds = self.lds.checked_div(demand.lds).map_or(u64::MAX, |workgroups| {
            let waves_in_each = demand.max_workgroup_size.div_ceil(demand.wave_size.max(1));
            workgroups.saturating_mul(waves_in_each).div_ceil(SIMDS)
        });
        Some(by_registers.min(by_lds).clamp(1, self.max_waves))
    }
}

/// The GPUs that some code is for, as far as we know them.
pub struct Gpus(Vec<Capacity>);

impl Gpus {
    pub fn of(target: &TargetId) -> Self {
        Self(target.gpus().iter().filter_map(|gpu| Capacity::of(&gpu.processor)).collect())
    }

    /// The most that the kernel allows, and for generic code on the smallest of its GPUs. Scalar
    /// registers cost a gfx9 GPU at most its last waves, and are left out.
    pub fn waves(&self, demand: &Demand) -> Option<u64> {
        self.0.iter().filter_map(|gpu| gpu.waves(demand)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waves(target: &str, demand: Demand) -> Option<u64> {
        Gpus::of(&target.parse().unwrap()).waves(&demand)
    }

    fn registers(wave_size: u64, vgpr: u64) -> Demand {
        Demand { wave_size, vgpr, register_blocks: None, lds: 0, max_workgroup_size: 1024 }
    }

    #[test]
    fn an_mi300_loses_a_wave_at_each_of_its_limits() {
        let limits = [0, 64, 65, 72, 73, 128, 129, 256, 257];
        let found = limits.map(|vgpr| waves("gfx942", registers(64, vgpr)).unwrap());
        assert_eq!(found, [8, 8, 7, 7, 6, 4, 3, 2, 1]);
        assert_eq!(waves("gfx1300", registers(32, 1)), None);
    }

    #[test]
    fn each_family_has_its_own_register_file() {
        for (target, wave_size, vgpr, expected) in [
            ("gfx908", 64, 25, 9),
            ("gfx1010", 32, 49, 18),
            ("gfx1030", 32, 65, 12),
            ("gfx1030", 64, 33, 12),
            ("gfx1100", 32, 97, 12),
            ("gfx1100", 64, 49, 12),
            ("gfx1250", 32, 97, 9),
            ("gfx11-generic", 32, 97, 9),
            ("gfx12-generic", 32, 97, 12),
        ] {
            assert_eq!(waves(target, registers(wave_size, vgpr)), Some(expected), "{target}");
        }
    }

    /// The figures are those of LLVM 22's `llc`.
    #[test]
    fn static_lds_limits_the_workgroups_and_so_the_waves() {
        for (target, wave_size, expected) in [
            ("gfx942", 64, [4, 1, 3]),
            ("gfx950", 64, [8, 2, 8]),
            ("gfx1100", 32, [16, 4, 12]),
            ("gfx1250", 32, [16, 10, 16]),
        ] {
            let found = [(65_000, 1024), (65_000, 256), (20_000, 256)].map(|(lds, size)| {
                waves(target, Demand { lds, max_workgroup_size: size, ..registers(wave_size, 1) })
            });
            assert_eq!(found, expected.map(Some), "{target}");
        }
    }
}
