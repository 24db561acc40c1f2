//! Ranks the differences between two images by how likely each is to have broken something.

use std::collections::HashSet;

use crate::inventory::{Change, Kind};

/// The likeliest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Suspicion {
    /// The failure's own words name it.
    Named,
    Removed,
    /// One of the few variables that ROCm reads.
    RocmSetting,
    RocmPackage,
    OtherPackage,
    OtherSetting,
    /// A release rebuilds every library, so one digest says little.
    Rebuilt,
    Added,
    /// It changes with every build, and no program reads it.
    Label,
}

/// The words of a failure, in which to look for names.
pub struct Clues(HashSet<String>);

/// A name less what packagers add to it, so that `pyyaml`, `libyaml-0-2` and `yaml` are alike.
fn stem(name: &str) -> String {
    let name = name.to_lowercase().replace('-', "_");
    let prefixes = ["python3_", "python_", "lib", "py"];
    let name = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name);
    let name = name.split('.').next().unwrap_or(name);
    let name = name.strip_suffix("_dev").unwrap_or(name);
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_').to_owned()
}

impl Clues {
    pub fn in_texts<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let is_break = |c: char| !c.is_alphanumeric() && c != '_' && c != '-';
        let words = texts.flat_map(|text| text.split(is_break));
        Self(words.map(stem).filter(|word| word.len() >= 3).collect())
    }

    pub fn suspicion(&self, change: &Change) -> Suspicion {
        match change.kind {
            Kind::Label => Suspicion::Label,
            Kind::Env if change.is_of_rocm() => Suspicion::RocmSetting,
            // Names such as PATH and `kernel` are ordinary words in a failure.
            Kind::Env => Suspicion::OtherSetting,
            Kind::Runner => Suspicion::RocmPackage,
            _ if self.0.contains(&stem(&change.name)) => Suspicion::Named,
            _ if change.after.is_none() => Suspicion::Removed,
            Kind::Library => Suspicion::Rebuilt,
            _ if change.before.is_none() => Suspicion::Added,
            _ if change.is_of_rocm() => Suspicion::RocmPackage,
            _ => Suspicion::OtherPackage,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_named_by_its_module_or_its_library() {
        let failure = "No module named 'yaml'; librocblas.so.5: undefined symbol";
        let clues = Clues::in_texts([failure].into_iter());
        for (name, suspicion) in [
            ("pyyaml", Suspicion::Named),
            ("python3-yaml", Suspicion::Named),
            ("rocblas-dev", Suspicion::Named),
            ("librocblas5", Suspicion::Named),
            ("rocfft", Suspicion::RocmPackage),
            ("numpy", Suspicion::OtherPackage),
        ] {
            let [before, after] = ["1", "2"].map(|version| Some(version.to_owned()));
            let change = Change { kind: Kind::System, name: name.into(), before, after };
            assert_eq!(clues.suspicion(&change), suspicion, "{name}");
        }
    }
}
