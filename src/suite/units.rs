//! Parses the GPU times and the percentages that bounds use. Both must be written with their unit.

use std::fmt;
use std::str::FromStr;

use crate::text;

/// A kernel's time, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct GpuTime(pub u64);

impl FromStr for GpuTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const UNITS: [(&str, f64); 6] =
            [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9)];
        let read = |&(unit, scale): &(&str, f64)| {
            Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale)
        };
        match UNITS.iter().find_map(read) {
            Some(nanos @ 0.0..1e18) => Ok(Self(nanos.round() as u64)),
            _ => Err(format!(
                "`{text}` is not a time with its unit; write ns, us, ms or s, as in 2ms"
            )),
        }
    }
}

impl fmt::Display for GpuTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::nanoseconds(self.0 as f64))
    }
}

/// Written as a percentage, and held as a fraction: 5% is 0.05.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slowdown(pub f64);

impl FromStr for Slowdown {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok()) {
            Some(percent @ 0.0..1e6) => Ok(Self(percent / 100.0)),
            _ => Err(format!("`{text}` is not a percentage with its unit; write it as in 5%")),
        }
    }
}

impl fmt::Display for Slowdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", text::rounded(self.0 * 100.0, 2))
    }
}
