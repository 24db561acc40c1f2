//! Parses and compares ROCm's release numbers, for a job's `since`.

use std::fmt;
use std::str::FromStr;

/// Such as 7.1, or 7.13.0.
#[derive(Clone, Debug, PartialEq)]
pub struct Release(Vec<u32>);

impl Release {
    /// The numbers that a version starts with, as in `6.4.1-83` and `7.13.0a20260430`.
    pub fn of_version(version: &str) -> Option<Self> {
        let numbers = version.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        numbers.trim_end_matches('.').parse().ok()
    }

    /// A number that is left out counts as 0.
    pub fn is_before(&self, other: &Self) -> bool {
        let padded = self.0.iter().copied().chain(std::iter::repeat(0));
        padded.take(other.0.len()).lt(other.0.iter().copied())
    }

    /// Whether every release that starts with these numbers is before `other`. 7 may be 7.2.
    pub fn is_wholly_before(&self, other: &Self) -> bool {
        let shared = self.0.len().min(other.0.len());
        self.0[..shared] < other.0[..shared]
    }

    /// Why a job that applies from this release on is skipped on `version`.
    pub fn skip_reason(&self, version: &str) -> String {
        format!("it applies from ROCm {self}, and this target has {version}")
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Result<_, _> = text.split('.').map(str::parse).collect();
        numbers
            .map(Self)
            .map_err(|_| format!("`{text}` is not a release; write its numbers, such as 7.1"))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_ordered_by_number_and_not_as_text() {
        let is_before = |version, since: &str| {
            Release::of_version(version).unwrap().is_before(&since.parse().unwrap())
        };
        for (version, since) in
            [("7.2.0", "7.10"), ("7.14.0", "10"), ("6.4.1-83", "6.4.2"), ("7", "7.0.1")]
        {
            assert!(is_before(version, since), "{version} {since}");
        }
        for (version, since) in [
            ("7.13.0a20260430", "7.13"),
            ("10.0.0", "7.14"),
            ("7.2", "7.2.0"),
            ("7.2.1.dev0", "7.2.1"),
        ] {
            assert!(!is_before(version, since), "{version} {since}");
        }
        assert_eq!(Release::of_version("nightly"), None);
    }

    #[test]
    fn a_line_of_releases_is_before_another_only_if_all_of_it_is() {
        let is_before = |line: &str, since: &str| {
            line.parse::<Release>().unwrap().is_wholly_before(&since.parse().unwrap())
        };
        assert!(is_before("6", "7.1") && is_before("7.0", "7.1") && is_before("6.4.1", "7"));
        assert!(!is_before("7", "7.1") && !is_before("7.1", "7.1.1") && !is_before("7.1", "7.1"));
    }
}
