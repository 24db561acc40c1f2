//! Checks for `doctor` whether AMD supports a target's ROCm on this machine's driver, by a table of
//! releases that is kept here.

use crate::backend::{Exam, Health};

/// A driver's release, from the module's version, which follows the kernel that it was cut from.
fn release(module: &str) -> Option<(u32, u32)> {
    let numbers: Vec<u32> = module.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    Some(match numbers[..] {
        [major @ 30..=99, minor, ..] => (major, minor),
        // From 31.x the release follows, with two digits for each part: 6.19.14.31400000.
        [_, _, _, release @ 30_000_000..=99_999_999, ..] => {
            (release / 1_000_000, release / 10_000 % 100)
        }
        [6, 7, 0, ..] => (6, 1),
        [6, 8, 5, ..] => (6, 2),
        [6, 10, 5, ..] => (6, 3),
        [6, 12, 12, ..] => (6, 4),
        [6, 14, 14, ..] => (30, 10),
        [6, 16, 6, ..] => (30, 20),
        [6, 16, 13, ..] => (30, 30),
        _ => return None,
    })
}

/// Whether AMD supports this ROCm on this driver release; `None` for a pair that we have no word on.
fn supports(release: (u32, u32), rocm: &str) -> Option<bool> {
    let line: Vec<_> = rocm.split('.').take(2).collect();
    match (release, &line[..]) {
        ((6, 1..=3), ["7", "2"]) | ((31, 40 | 50), ["6", "4"]) => Some(false),
        ((6, 1..=4) | (30, 10 | 20 | 30) | (31, 40 | 50), ["6", "4"] | ["7", "2"]) => Some(true),
        _ => None,
    }
}

pub(super) fn driver(exam: &mut Exam, id: &str, module: Option<String>, rocm: Option<&str>) {
    let Some(module) = module else {
        return exam.add(
            id,
            Health::Unknown,
            "amdgpu gives no version, as when it came with the kernel",
            "",
        );
    };
    match rocm.and_then(|rocm| Some((rocm, supports(release(&module)?, rocm)?))) {
        Some((rocm, fits)) => {
            let message = format!(
                "ROCm {rocm} is {} the window of amdgpu {module}",
                if fits { "within" } else { "outside" }
            );
            exam.add(
                id,
                Health::ok_if(fits),
                message,
                "install a driver from within a year of that ROCm",
            );
        }
        None => exam.add(
            id,
            Health::Unknown,
            format!("amdgpu is {module}, whose window for this ROCm we do not know"),
            "see AMD's driver support matrix",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_found_in_each_form_of_the_modules_version() {
        let found = ["6.12.12", "6.19.14.31400000", "7.1.3.31500000", "6.19.14"].map(release);
        assert_eq!(found, [Some((6, 4)), Some((31, 40)), Some((31, 50)), None]);
    }
}
