//! Parses target ids such as `gfx942:xnack-`, and applies HIP's rules for which code a GPU can
//! load. The `code` check and `changes` use those rules.

use std::fmt;
use std::str::FromStr;

/// Code for no GPU in particular, which HIP compiles as it loads it.
const SPIRV: &str = "amdgcnspirv";

/// Each generic target, and the GPUs on which HIP loads it.
const GENERIC: [(&str, &[&str]); 9] = [
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx942", "gfx950"]),
    ("gfx10-1-generic", &["gfx1010", "gfx1011", "gfx1012", "gfx1013"]),
    (
        "gfx10-3-generic",
        &["gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"],
    ),
    (
        "gfx11-generic",
        &["gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"],
    ),
    ("gfx11-7-generic", &["gfx1170", "gfx1171", "gfx1172"]),
    ("gfx12-generic", &["gfx1200", "gfx1201"]),
    ("gfx12-5-generic", &["gfx1250", "gfx1251"]),
    ("gfx13-generic", &["gfx1310"]),
];

/// The processors that an ELF header numbers from `FIRST_IN_HEADER` on. A `-` is an unused number.
const IN_HEADER: &str = "gfx801 gfx802 gfx803 gfx810 gfx900 gfx902 gfx904 gfx906 \
    gfx908 gfx909 gfx90c gfx1010 gfx1011 gfx1012 gfx1030 gfx1031 \
    gfx1032 gfx1033 gfx602 gfx705 gfx805 gfx1035 gfx1034 gfx90a \
    gfx940 gfx1100 gfx1013 gfx1150 gfx1103 gfx1036 gfx1101 gfx1102 \
    gfx1200 gfx1250 gfx1151 gfx941 gfx942 - gfx1201 gfx950 \
    gfx1310 gfx9-generic gfx10-1-generic gfx10-3-generic gfx11-generic gfx1152 - gfx1154 \
    gfx1153 gfx12-generic gfx1251 gfx12-5-generic gfx1172 gfx1170 gfx1171 gfx9-4-generic \
    - - gfx11-7-generic gfx13-generic";
const FIRST_IN_HEADER: u32 = 0x28;

/// A feature that is `None` does not matter to the code. On a GPU it has its usual setting.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetId {
    pub processor: String,
    sramecc: Option<bool>,
    xnack: Option<bool>,
}

/// How well code suits a GPU. HIP prefers the later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Spirv,
    Generic,
    Exact,
}

impl TargetId {
    /// From a bundle's `hipv4-amdgcn-amd-amdhsa--gfx942:xnack-`, or a note's shorter form; `None` if
    /// it names no AMD GPU.
    pub fn in_triple(text: &str) -> Option<Self> {
        let (_, rest) = text.split_once("amdhsa-")?;
        let start = rest.find("gfx").or(rest.find(SPIRV))?;
        rest[start..].parse().ok()
    }

    /// From an ELF header. Hand-written assembly, such as Tensile's, may name it nowhere else.
    pub fn in_header(abi_version: u8, flags: u32) -> Option<Self> {
        let number = (flags & 0xff).checked_sub(FIRST_IN_HEADER)?;
        let id: Self = IN_HEADER.split(' ').nth(number as usize)?.parse().ok()?;
        // Code objects have had these two fields since version 4, whose ABI has the number 2.
        let feature = |shift: u32| match flags >> shift & 3 {
            setting @ (2 | 3) if abi_version >= 2 => Some(setting == 3),
            _ => None,
        };
        Some(Self { sramecc: feature(10), xnack: feature(8), ..id })
    }

    pub fn is_spirv(&self) -> bool {
        self.processor == SPIRV
    }

    /// The GPUs that this code is for, each with the settings that the code needs.
    pub fn gpus(&self) -> Vec<Self> {
        match GENERIC.iter().find(|(name, _)| *name == self.processor) {
            Some((_, all)) => {
                all.iter().map(|&name| Self { processor: name.into(), ..*self }).collect()
            }
            None => vec![self.clone()],
        }
    }

    /// How this code's processor suits another, whatever their features.
    pub fn fit_for_processor(&self, processor: &str) -> Option<Fit> {
        let is_its_generic =
            |(name, all): &(&str, &[&str])| *name == self.processor && all.contains(&processor);
        if self.processor == processor {
            Some(Fit::Exact)
        } else if GENERIC.iter().any(is_its_generic) {
            Some(Fit::Generic)
        } else if self.is_spirv() {
            Some(Fit::Spirv)
        } else {
            None
        }
    }

    /// Whether a user who asks for the code for `arch` means this. A feature that is left out there
    /// may have either setting.
    pub fn is_meant_by(&self, arch: &Self) -> bool {
        let gpu = Self {
            processor: arch.processor.clone(),
            sramecc: arch.sramecc.or(self.sramecc),
            xnack: arch.xnack.or(self.xnack),
        };
        self.fit_for(&gpu).is_some()
    }

    /// `None` if HIP would not load this code on that GPU. Instinct GPUs run with `sramecc` on, and
    /// with `xnack` off unless `HSA_XNACK=1` is set.
    pub fn fit_for(&self, gpu: &Self) -> Option<Fit> {
        let agrees = |ours: Option<bool>, its: bool| ours.is_none_or(|ours| ours == its);
        let has_features = agrees(self.sramecc, gpu.sramecc.unwrap_or(true))
            && agrees(self.xnack, gpu.xnack.unwrap_or(false));
        self.fit_for_processor(&gpu.processor).filter(|_| has_features)
    }
}

impl FromStr for TargetId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let problem =
            || format!("`{text}` is not an architecture; write it as gfx942 or gfx942:xnack+");
        let lower = text.to_lowercase();
        let mut parts = lower.split(':');
        let processor = parts.next().unwrap_or_default();
        let is_gfx = processor.strip_prefix("gfx").is_some_and(|rest| {
            rest.len() > 2 && rest.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        });
        if !is_gfx && processor != SPIRV {
            return Err(problem());
        }
        let mut id = Self { processor: processor.into(), sramecc: None, xnack: None };
        for feature in parts {
            match feature {
                "sramecc+" | "sramecc-" => id.sramecc = Some(feature.ends_with('+')),
                "xnack+" | "xnack-" => id.xnack = Some(feature.ends_with('+')),
                _ => return Err(problem()),
            }
        }
        Ok(id)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.processor.clone();
        for (name, setting) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(is_on) = setting {
                text += &format!(":{name}{}", if is_on { '+' } else { '-' });
            }
        }
        f.pad(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_elf_header_names_the_processor_and_its_features() {
        let named = [0x2a, 0xe3f, 0x54c, 0x49, 0x5f, 0x62, 0x4d, 0xfe]
            .map(|flags| TargetId::in_header(3, flags).map_or("?".into(), |id| id.to_string()));
        let expected =
            "gfx803 gfx90a:sramecc+:xnack- gfx942 gfx1250 gfx9-4-generic gfx11-7-generic ? ?";
        assert_eq!(named.join(" "), expected);
    }

    #[test]
    fn a_gpu_loads_only_code_for_its_processor_and_its_settings() {
        for (code, gpu, loads) in [
            ("gfx942", "gfx942:xnack+", true),
            ("gfx942", "gfx950", false),
            ("gfx942:xnack-", "gfx942", true),
            ("gfx942:xnack+", "gfx942", false),
            ("gfx942:xnack+", "gfx942:xnack+", true),
            ("gfx942:xnack-", "gfx942:xnack+", false),
            ("gfx942:sramecc+", "gfx942", true),
            ("gfx942:sramecc-", "gfx942", false),
            ("gfx9-4-generic", "gfx950", true),
            ("gfx9-4-generic:xnack+", "gfx950", false),
            ("gfx9-generic", "gfx90a", false),
            ("gfx11-generic", "gfx1153", true),
            ("gfx11-generic", "gfx1170", false),
            ("gfx11-7-generic", "gfx1170", true),
            ("gfx12-generic", "gfx1250", false),
            ("gfx12-5-generic", "gfx1250", true),
            ("amdgcnspirv", "gfx1201", true),
        ] {
            let [code, gpu] = [code, gpu].map(|id| id.parse::<TargetId>().unwrap());
            assert_eq!(code.fit_for(&gpu).is_some(), loads, "{code} on {gpu}");
        }
    }
}
