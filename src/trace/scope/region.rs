//! Defines a region: the roctx ranges that a probe or `--region` names. It also explains why no
//! range matched, when none did.

use std::collections::BTreeSet;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::text;
use crate::trace::model::{Range, Trace};

/// Whose launches count as inside a range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum, schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Threads {
    /// Any thread of the range's process.
    #[default]
    All,
    /// Only the thread that opened the range.
    Own,
}

/// The roctx ranges to scope by: those whose whole message is a text, or matches a pattern.
#[derive(Clone, Debug)]
pub struct Region {
    name: String,
    pattern: Option<Regex>,
    pub(super) threads: Threads,
}

/// A pattern that [`Region::from_regex`] cannot use.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct PatternError(regex::Error);

/// What is wrong with a region's pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PatternErrorKind {
    /// It is not a regular expression.
    Syntax,
    /// It compiles to more than the size limit.
    TooLarge,
}

impl PatternError {
    /// What is wrong with the pattern.
    pub fn kind(&self) -> PatternErrorKind {
        match self.0 {
            regex::Error::CompiledTooBig(_) => PatternErrorKind::TooLarge,
            _ => PatternErrorKind::Syntax,
        }
    }
}

impl Region {
    /// The ranges with exactly this message.
    pub fn named(message: &str) -> Self {
        Self { name: message.to_owned(), pattern: None, threads: Threads::All }
    }

    /// The ranges whose whole message matches this regular expression.
    pub fn from_regex(pattern: &str) -> Result<Self, PatternError> {
        // The pattern is first compiled alone, since `a)|(b` would be valid inside a group.
        Regex::new(pattern).map_err(PatternError)?;
        let anchored = Regex::new(&format!(r"\A(?s:{pattern})\z")).map_err(PatternError)?;
        Ok(Self { pattern: Some(anchored), ..Self::named(pattern) })
    }

    /// The same region, counting the launches of these threads.
    pub fn threads(self, threads: Threads) -> Self {
        Self { threads, ..self }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    fn names(&self, range: &Range) -> bool {
        range.messages().any(|message| match &self.pattern {
            Some(pattern) => pattern.is_match(message),
            None => message == self.name,
        })
    }

    pub(crate) fn holds(&self, range: &Range) -> bool {
        !range.is_mark() && self.names(range)
    }
}

/// Why no range of `trace` is in `region`, and what to do about it.
pub(super) fn not_found(trace: &Trace, region: &Region) -> String {
    let name = text::clip(region.name(), 120);
    if trace.ranges.iter().any(|range| region.names(range)) {
        return format!("'{name}' is a mark, not a range; open it with roctxRangePush");
    }
    let ranges = trace.ranges.iter().filter(|range| !range.is_mark());
    let messages: BTreeSet<_> = ranges.flat_map(Range::messages).collect();
    // Before August 2026, `rocpd convert` gave each range the name of the roctx call that made it.
    if messages.iter().any(|message| message.starts_with("roctx") && message.ends_with("RangeA")) {
        return "this export has lost its ranges' messages; name the database (.db) instead".into();
    }
    let nearest = text::nearest(region.name(), messages, 5);
    if nearest.is_empty() {
        return "the trace has no ranges: close each range, and open it through librocprofiler-sdk-roctx, since `rocprofv3 --marker-trace` may not see the old libroctx64".into();
    }
    let nearest =
        text::list(nearest.iter().map(|message| format!("'{}'", text::clip(message, 120))));
    format!("no range is '{name}'; the nearest are {nearest}")
}
