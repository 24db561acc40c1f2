//! How many vector registers a kernel may really use, given what rocprofv3 reports.
//!
//! Two of the profiler's readings are too small, and a trace does not always show whether they
//! apply. So a count is a range, and a bound must pass on all of it.

use std::ops::RangeInclusive;

use crate::trace::{Kernel, Trace};

/// The profiler of ROCm 6.4 to 7.2 reads five of the six bits of `ACCUM_OFFSET`, so a count above
/// this loses this much, and the accumulation registers gain it.
const WRAP: u64 = 128;
/// The most that a kernel can address, apart from accumulation registers.
const MOST: u64 = 256;

/// Reads the kernels of one trace.
#[derive(Clone, Copy)]
pub struct VgprReader {
    /// Before May 2026 the profiler did not know gfx950. It gave half of all a kernel's registers
    /// as VGPRs, and no accumulation registers for any kernel:
    /// <https://github.com/ROCm/rocm-systems/pull/5862>.
    may_halve_gfx950: bool,
}

impl VgprReader {
    pub fn of(trace: &Trace) -> Self {
        let mut kernels = trace.dispatches.iter().map(|dispatch| &dispatch.kernel);
        let knows_gfx950 =
            kernels.any(|kernel| is_gfx95(kernel) && kernel.shape.accum_vgpr > Some(0));
        Self { may_halve_gfx950: !knows_gfx950 }
    }

    /// From the reported count to the most that it can stand for.
    pub fn read(self, kernel: &Kernel) -> Option<RangeInclusive<u64>> {
        let reported = u64::from(kernel.shape.vgpr?);
        let accumulation = u64::from(kernel.shape.accum_vgpr.unwrap_or(0));
        // gfx908 has a separate file of accumulation registers, and no offset to misread.
        let has_offset = kernel.arch().is_none_or(|arch| &**arch != "gfx908");
        let most = if has_offset && reported <= WRAP && accumulation >= WRAP {
            reported + WRAP
        } else if is_gfx95(kernel) && self.may_halve_gfx950 {
            (2 * reported).min(MOST).max(reported)
        } else {
            reported
        };
        Some(reported..=most)
    }
}

fn is_gfx95(kernel: &Kernel) -> bool {
    kernel.arch().is_some_and(|arch| arch.starts_with("gfx95"))
}
