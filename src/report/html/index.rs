//! Builds the parts of the HTML page that cover every test and check: the data that its search
//! reads, the slowest tests, and why tests were skipped.

use std::cmp::Reverse;
use std::io::{self, Write};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde::ser::{SerializeSeq, Serializer};

use crate::id::CheckKind;
use crate::outcome::{CheckResult, Status};
use crate::report::Report;
use crate::text;

const MAX_SEARCHED: usize = 200_000;
/// In characters. Once the messages have reached the total, the rest get the least.
const MAX_MESSAGE: usize = 4000;
const MIN_MESSAGE: usize = 200;
const TOTAL_FOR_MESSAGES: usize = 2 << 20;
const SLOWEST: usize = 10;
const SKIP_REASONS: usize = 30;

/// A test is shown by its own name, without the `junit.` that makes it a check's.
pub fn shown_name(check: &CheckResult) -> String {
    let is_test = check.kind() == CheckKind::TestCase;
    text::line(if is_test { check.id.name.subject() } else { check.name() })
}

/// What `search.js` reads. Jobs and messages repeat, so a row gives their places in the two lists.
#[derive(Serialize)]
pub struct SearchData<'a> {
    jobs: IndexSet<String>,
    messages: IndexSet<String>,
    rows: Rows<'a>,
    /// How many checks there was no room for.
    omitted: usize,
}

struct Row<'a> {
    check: &'a CheckResult,
    job: usize,
    message: usize,
}

struct Rows<'a>(Vec<Row<'a>>);

impl Serialize for Rows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.0.len()))?;
        for Row { check, job, message } in &self.0 {
            let name = shown_name(check);
            list.serialize_element(&(check.verdict.status, job, name, message, check.seconds))?;
        }
        list.end()
    }
}

impl<'a> SearchData<'a> {
    /// Failures come first, and passes last.
    pub fn of(report: &Report<'a>) -> Self {
        let mut checks: Vec<_> = report.checks().collect();
        checks.sort_by_key(|check| (!check.is_red(), check.verdict.status == Status::Pass));
        let omitted = checks.len().saturating_sub(MAX_SEARCHED);
        checks.truncate(MAX_SEARCHED);

        let mut jobs = IndexSet::new();
        let mut messages = IndexSet::new();
        let mut rows = Vec::new();
        let mut total = 0;
        for check in checks {
            let room = if total < TOTAL_FOR_MESSAGES { MAX_MESSAGE } else { MIN_MESSAGE };
            let message = text::block(&text::clip_middle(&check.verdict.message, room));
            let length = message.len();
            let (message, is_new) = messages.insert_full(message);
            if is_new {
                total += length;
            }
            let (job, _) = jobs.insert_full(check.job().to_string());
            rows.push(Row { check, job, message });
        }
        Self { jobs, messages, rows: Rows(rows), omitted }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        Ok(self.serialize(&mut serde_json::Serializer::with_formatter(out, WithinScript))?)
    }
}

/// Writes JSON that cannot end the script element that it is in.
struct WithinScript;

impl serde_json::ser::Formatter for WithinScript {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        out.write_all(text.replace('<', r"\u003c").as_bytes())
    }
}

#[derive(Serialize)]
pub struct SlowTest {
    job: String,
    name: String,
    seconds: String,
}

pub fn slowest(report: &Report) -> Vec<SlowTest> {
    let mut timed: Vec<_> = report.checks().filter_map(|it| Some((it.seconds?, it))).collect();
    timed.retain(|(seconds, _)| *seconds > 0.0);
    timed.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let describe = |(seconds, check): (f64, &CheckResult)| SlowTest {
        job: check.job().to_string(),
        name: shown_name(check),
        seconds: format!("{seconds:.2}"),
    };
    timed.into_iter().take(SLOWEST).map(describe).collect()
}

#[derive(Serialize)]
pub struct SkipReason {
    reason: String,
    count: usize,
    example: String,
}

/// The commonest first.
pub fn skip_reasons(report: &Report) -> Vec<SkipReason> {
    let mut reasons: IndexMap<&str, SkipReason> = IndexMap::new();
    for check in report.checks().filter(|check| check.verdict.status == Status::Skip) {
        let line = text::first_line(&check.verdict.message);
        let reason = line.strip_prefix("skipped: ").unwrap_or(line);
        let entry = reasons.entry(reason).or_insert_with(|| SkipReason {
            reason: text::line(reason),
            count: 0,
            example: format!("{}: {}", check.job(), shown_name(check)),
        });
        entry.count += 1;
    }
    reasons.sort_by_cached_key(|_, reason| Reverse(reason.count));
    reasons.into_values().take(SKIP_REASONS).collect()
}
