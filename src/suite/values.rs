//! Times, sizes, patterns, paths and the other values that a suite writes as one scalar. Each
//! refuses bad text while it is parsed, so that the error points at its line. `scalar` connects
//! them to serde.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Time(pub Duration);

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const YEAR: Duration = Duration::from_secs(365 * 86_400);
        let seconds = text.parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
        match seconds.or_else(|| humantime::parse_duration(text).ok()) {
            Some(time) if !time.is_zero() && time <= YEAR => Ok(Self(time)),
            _ => Err(format!("`{text}` is not a time above 0 and within a year; write 90s or 5m")),
        }
    }
}

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// Bytes, with Docker's binary units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub u64);

const UNITS: [&str; 5] = ["", "k", "m", "g", "t"];

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        let bare = lower.strip_suffix("ib").or(lower.strip_suffix('b')).unwrap_or(&lower);
        for (unit, power) in UNITS.iter().zip(0..) {
            let Some(number) = bare.strip_suffix(unit) else { continue };
            let Ok(number) = number.trim().parse::<f64>() else { continue };
            let bytes = number * 1024_f64.powi(power);
            if (1.0..1e18).contains(&bytes) {
                return Ok(Self(bytes as u64));
            }
        }
        Err(format!("`{text}` is not a size; write 512m or 16g"))
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.trailing_zeros() / 10).min(4);
        write!(f, "{}{}", self.0 >> (10 * power), UNITS[power as usize])
    }
}

#[derive(Clone, Debug)]
pub struct Pattern(pub Regex);

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Regex::new(text).map(Self).map_err(|error| {
            let error = error.to_string();
            let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("`{text}` is not a regular expression ({why}); put \\ before a literal ( or [")
        })
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Launches of a kernel, counted from 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Iterations(Vec<(u32, u32)>);

impl Iterations {
    pub fn only(launch: u32) -> Self {
        Self(vec![(launch, launch)])
    }

    pub fn contains(&self, launch: u32) -> bool {
        self.0.iter().any(|&(first, last)| (first..=last).contains(&launch))
    }

    pub fn last(&self) -> u32 {
        self.0.iter().map(|&(_, last)| last).max().unwrap_or(0)
    }
}

impl FromStr for Iterations {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(['[', ']']) {
            let inner = text.replace(['[', ']', ' '], "");
            return Err(match inner.split(',').collect::<Vec<_>>()[..] {
                [a, b] => format!(
                    "`{text}` is ambiguous: rocprofv3 reads it as two launches, and other tools as \
                     a span; write `{a}-{b}` for launches {a} to {b}, or `{a},{b}` for those two"
                ),
                _ => format!("write launches without brackets: `{inner}`"),
            });
        }
        let span = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.trim().parse(), last.trim().parse()) {
                (Ok(0), _) | (_, Ok(0)) => {
                    Err("launches count from 1, so there is no launch 0".into())
                }
                (Ok(first), Ok(last)) if first <= last => Ok((first, last)),
                (Ok(first), Ok(last)) => Err(format!(
                    "`{part}` runs backwards, which rocprofv3 takes as every launch; write `{last}-{first}`"
                )),
                _ => Err(format!("`{text}` is not a list of launches; write 3, 2-4 or 1,3,5-7")),
            }
        };
        text.split(',').map(span).collect::<Result<_, _>>().map(Self)
    }
}

impl Display for Iterations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = |&(a, b): &(u32, u32)| if a == b { format!("{a}") } else { format!("{a}-{b}") };
        f.write_str(&self.0.iter().map(span).collect::<Vec<_>>().join(","))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ulimit {
    pub soft: i64,
    pub hard: i64,
}

impl FromStr for Ulimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (soft, hard) = text.split_once(':').unwrap_or((text, text));
        let parse = |part: &str| if part == "unlimited" { Ok(-1) } else { part.parse() };
        match (parse(soft), parse(hard)) {
            (Ok(soft), Ok(hard)) => Ok(Self { soft, hard }),
            _ => Err(format!("`{text}` is not a limit; write 65536, 1024:4096 or -1")),
        }
    }
}

impl Display for Ulimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.soft, self.hard)
    }
}

/// A folder of the source; `None` is its top.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkFolder(pub Option<WorkPath>);

impl FromStr for WorkFolder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.starts_with('/') && text.split('/').all(|part| matches!(part, "" | ".")) {
            return Ok(Self(None));
        }
        let problem =
            |_| format!("`{text}` must be a folder within the source: no leading / and no ..");
        text.parse().map(|path| Self(Some(path))).map_err(problem)
    }
}

impl Display for WorkFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_ref().map_or(".", |path| &path.0))
    }
}

/// A path within the job's copy of the source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WorkPath(pub String);

impl FromStr for WorkPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if text.starts_with('/') || parts.is_empty() || parts.contains(&"..") || text.contains('\0')
        {
            return Err(format!(
                "`{text}` must be a file within the source: no leading / and no .."
            ));
        }
        Ok(Self(parts.join("/")))
    }
}

impl Display for WorkPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iterations_are_spans_and_lists() {
        let launches: Iterations = "1, 3,5-7".parse().unwrap();
        assert_eq!((1..9).filter(|&n| launches.contains(n)).collect::<Vec<_>>(), [1, 3, 5, 6, 7]);
        assert_eq!((launches.to_string().as_str(), launches.last()), ("1,3,5-7", 7));
    }

    #[test]
    fn iterations_that_rocprofv3_would_misread_are_refused() {
        let error = |text: &str| text.parse::<Iterations>().unwrap_err();
        assert!(error("[2,4]").contains("`2-4`") && error("[2, 4]").contains("`2,4`"));
        assert!(error("0").contains("from 1") && error("0-3").contains("from 1"));
        assert!(error("4-2").contains("`2-4`"));
        assert!(error("").contains("not a list") && error("1,,2").contains("not a list"));
    }

    #[test]
    fn sizes_use_binary_units_and_round_trip() {
        for (text, bytes) in [("16g", 16 << 30), ("16GB", 16 << 30), ("1.5k", 1536), ("7", 7)] {
            assert_eq!(text.parse(), Ok(Size(bytes)));
            assert_eq!(Size(bytes).to_string().parse(), Ok(Size(bytes)));
        }
        assert!("lots".parse::<Size>().is_err());
    }
}
