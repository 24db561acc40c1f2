//! Says whether AMD supports a ROCm release on a driver, by a table that is kept here. `doctor`
//! checks that, and a run warns of it.

use std::fmt;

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
///
/// The rows for 6.4 and 7.2 up to 31.50 are from AMD's matrix. The rest follow from its rule that
/// the two may be a year apart: ROCm 7.14, 10.0, 10.1 and 10.2 came with 31.40 to 31.70.
fn supports(driver: (u32, u32), rocm: &str) -> Option<bool> {
    let line: Vec<u32> = rocm.split('.').take(2).map_while(|part| part.parse().ok()).collect();
    match (&line[..], driver) {
        ([6, 4], (6, 1..=4) | (30, 10..=30)) => Some(true),
        ([6, 4], (31, 40..) | (32.., _)) => Some(false),
        ([7, 2], (6, 1..=3)) => Some(false),
        ([7, 2], (6, 4) | (30, 10..=30) | (31, 10..=70)) => Some(true),
        ([7, 14] | [10, _], (6, _)) => Some(false),
        ([7, 14] | [10, 0], (30, 10..=30) | (31, 10..=70)) => Some(true),
        ([10, 1 | 2], (30, 30) | (31, 10..=70)) => Some(true),
        _ => None,
    }
}

/// Where a ROCm release stands among those that a driver supports.
pub struct DriverWindow<'a> {
    module: &'a str,
    rocm: &'a str,
    pub fits: bool,
}

impl<'a> DriverWindow<'a> {
    pub const REMEDY: &'static str = "install a driver from within a year of that ROCm";

    /// `module` is the version of the amdgpu module.
    pub fn of(module: &'a str, rocm: &'a str) -> Option<Self> {
        Some(Self { module, rocm, fits: supports(release(module)?, rocm)? })
    }
}

impl fmt::Display for DriverWindow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.fits { "within" } else { "outside" };
        write!(f, "ROCm {} is {place} the window of amdgpu {}", self.rocm, self.module)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn todays_driver_and_todays_rocm_each_leave_the_oldest_behind() {
        let on = |driver| ["6.4", "7.2", "7.14.1", "10.2", "10.3"].map(|it| supports(driver, it));
        assert_eq!(on((31, 70)), [Some(false), Some(true), Some(true), Some(true), None]);
        assert_eq!(on((6, 4)), [Some(true), Some(true), Some(false), Some(false), Some(false)]);
    }

    #[test]
    fn a_release_is_found_in_each_form_of_the_modules_version() {
        let found = ["6.12.12", "6.19.14.31400000", "7.1.3.31500000", "6.19.14"].map(release);
        assert_eq!(found, [Some((6, 4)), Some((31, 40)), Some((31, 50)), None]);
    }
}
