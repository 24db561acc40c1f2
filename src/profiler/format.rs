//! Chooses the trace format to ask a rocprofv3 for, from those that its `--help` lists.

use std::sync::LazyLock;

use regex::Regex;

use crate::suite::TraceFormat;

/// Whether `--help` offers the format; `None` if it lists no formats.
pub fn is_offered(format: TraceFormat, help: &str) -> Option<bool> {
    static CHOICES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:--output-format|\s-f)\s+\{([^}]*)\}").unwrap());
    let choices = CHOICES.captures(help)?;
    Some(choices[1].split(',').any(|choice| choice.trim() == format.to_string()))
}

/// CSV is the quickest to read, so it is asked for as long as it is offered.
pub fn choose(asked: Option<TraceFormat>, help: &str) -> TraceFormat {
    asked.unwrap_or(match is_offered(TraceFormat::Csv, help) {
        Some(false) => TraceFormat::Rocpd,
        _ => TraceFormat::Csv,
    })
}
