//! Works out how many waves of a kernel fit in one SIMD's registers, by the rules that LLVM uses.
//! `code_object` adds that to each kernel's resources.

/// One SIMD's vector registers.
struct RegisterFile {
    /// For each lane of a wave.
    registers: u64,
    /// A wave's registers are rounded up to a multiple of this.
    granule: u64,
    max_waves: u64,
}

fn register_file(processor: &str, wave_size: u64) -> Option<RegisterFile> {
    let file = |registers, granule, max_waves| RegisterFile { registers, granule, max_waves };
    // These GPUs' figures are for waves of 32 lanes, and a wave of 64 takes twice the room.
    let rdna = |registers: u64, granule: u64, max_waves| {
        let share = if wave_size == 64 { 2 } else { 1 };
        file(registers / share, granule / share, max_waves)
    };
    Some(match processor {
        "gfx90a" | "gfx940" | "gfx941" | "gfx942" | "gfx950" | "gfx9-4-generic" => file(512, 8, 8),
        "gfx900" | "gfx902" | "gfx904" | "gfx906" | "gfx908" | "gfx909" | "gfx90c"
        | "gfx9-generic" => file(256, 4, 10),
        "gfx1010" | "gfx1011" | "gfx1012" | "gfx1013" => rdna(1024, 8, 20),
        "gfx1030" | "gfx1031" | "gfx1032" | "gfx1033" | "gfx1034" | "gfx1035" | "gfx1036"
        | "gfx1102" | "gfx1103" | "gfx1150" | "gfx1152" | "gfx1153" => rdna(1024, 16, 16),
        "gfx1100" | "gfx1101" | "gfx1151" | "gfx1200" | "gfx1201" => rdna(1536, 24, 16),
        _ => return None,
    })
}

/// Only vector registers are counted. Scalar ones cost a gfx9 GPU at most its last waves, and LDS
/// depends on the launch.
pub fn waves(processor: &str, wave_size: u64, vgpr: u64) -> Option<u64> {
    let file = register_file(processor, wave_size)?;
    let taken = vgpr.max(1).checked_next_multiple_of(file.granule)?;
    Some((file.registers / taken).clamp(1, file.max_waves))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_mi300_loses_a_wave_at_each_of_its_limits() {
        let waves = [0, 64, 65, 72, 73, 128, 129, 256, 257].map(|n| super::waves("gfx942", 64, n));
        assert_eq!(waves.map(Option::unwrap), [8, 8, 7, 7, 6, 4, 3, 2, 1]);
        assert_eq!(super::waves("gfx1300", 32, 1), None);
    }

    #[test]
    fn each_family_has_its_own_register_file() {
        for (processor, wave_size, vgpr, waves) in [
            ("gfx908", 64, 25, 9),
            ("gfx1010", 32, 49, 18),
            ("gfx1030", 32, 65, 12),
            ("gfx1030", 64, 33, 12),
            ("gfx1100", 32, 97, 12),
            ("gfx1100", 64, 49, 12),
        ] {
            assert_eq!(super::waves(processor, wave_size, vgpr), Some(waves), "{processor}");
        }
    }
}
