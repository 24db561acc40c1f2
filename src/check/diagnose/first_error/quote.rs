//! Takes the lines that belong to an error, such as an assertion's values or the top of a stack.

use std::sync::LazyLock;

use regex::Regex;

use super::signs::{self, Sign};
use crate::{profiler, text};

const MAX_LINES: usize = 6;
const MAX_LINE: usize = 400;
/// How far below its first line an error's other lines are looked for.
const REACH: usize = 2000;

pub struct Quote {
    /// Where its first line begins in the log.
    pub at: usize,
    pub lines: Vec<String>,
}

/// Each line from `from` on, with where it begins.
pub fn lines_from(log: &str, from: usize) -> impl Iterator<Item = (usize, &str)> + Clone {
    log[from..].split_inclusive('\n').scan(from, |at, line| {
        let start = std::mem::replace(at, *at + line.len());
        Some((start, line.trim_end()))
    })
}

/// `None` if it turns out to be no cause: an exception that was handled, or the effect of another.
pub fn at(log: &str, at: usize, sign: Sign) -> Option<Quote> {
    let mut lines = lines_from(log, at).take(REACH);
    let (_, first) = lines.next()?;
    let after = lines.clone().map(|(_, line)| line);
    let more: Vec<_> = match sign {
        Sign::Traceback => return exception_after(log, first, lines),
        Sign::Exception | Sign::Pytest if was_handled(after.clone()) => return None,
        Sign::Pytest => return of_pytest(at, first, after),
        Sign::Exception => rest_of_exception(first, after),
        Sign::Heading => rest_of_block(after),
        Sign::Crash if first.contains("+ Timeout +") => {
            let frames = after.filter(|line| line.starts_with("  File \""));
            return Some(Quote::new(at, ["Timeout"].into_iter().chain(frames.last())));
        }
        Sign::Crash => top_of_stack(first, after),
        Sign::FailedTest => {
            // After `Failed`, ctest may give a reason.
            let reason = first
                .split_once("***Failed ")
                .map(|(_, rest)| rest)
                .filter(|rest| rest.trim_start().starts_with(char::is_alphabetic));
            let name = [in_summary(log, at).unwrap_or(first)].into_iter().chain(reason);
            return Some(Quote::new(at, name.chain(end_of_output(after))));
        }
        _ if first.ends_with(':') || profiler::log::is_fatal(first) => after
            .take_while(|line| line.starts_with([' ', '\t']) && !profiler::log::is_routine(line))
            .take(2)
            .collect(),
        // pip says one error in several lines, and ruff puts the place under the rule.
        Sign::Labelled => {
            let goes_on = |line: &&str| {
                line.starts_with([' ', '\t']) || signs::of(line) == Some(Sign::Labelled)
            };
            after
                .take_while(goes_on)
                .filter(|line| signs::of(line) != Some(Sign::Noise))
                .take(3)
                .collect()
        }
        _ => Vec::new(),
    };
    Some(Quote::new(at, [first].into_iter().chain(more)))
}

impl Quote {
    pub fn new<'a>(at: usize, lines: impl IntoIterator<Item = &'a str>) -> Self {
        let telling = lines.into_iter().filter(|line| !signs::says_nothing(line));
        let shown = |line: &str| text::clip(line.trim(), MAX_LINE);
        Self { at, lines: telling.take(MAX_LINES).map(shown).collect() }
    }
}

/// A block may quote another tool's error far below, as CMake's test of a compiler does.
fn rest_of_block<'a>(after: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let block = after.take_while(|line| !ends_a_block(line));
    let mut block: Vec<_> = block.filter(|line| !signs::says_nothing(line)).collect();
    let is_error =
        |line: &&str| line.starts_with(' ') && signs::of(line.trim()) == Some(Sign::Error);
    if let Some(inner) = block.iter().skip(MAX_LINES - 1).copied().find(is_error) {
        block.splice(MAX_LINES - 3.., [inner]);
    }
    block
}

fn ends_a_block(line: &str) -> bool {
    static NEXT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(\d+: )?(\[ +[A-Z]+ +\]|-- |---|===|Call Stack|CMake |Stack trace:|note: |Aborted)|Aborted +\S|:\d+: (Failure$|FAILED:|PASSED:|warning:)")
            .unwrap()
    });
    NEXT.is_match(line) || profiler::log::is_routine(line)
}

/// The exception is the first line that is indented no further than the traceback's own heading. Each
/// rank or worker has its own prefix.
fn exception_after<'a>(
    log: &str,
    heading: &str,
    mut lines: impl Iterator<Item = (usize, &'a str)>,
) -> Option<Quote> {
    let prefix = &heading[..heading.rfind("Traceback")?];
    let mut frame = None;
    let (start, line) = lines.find(|&(_, line)| {
        let Some(own) = line.strip_prefix(prefix) else { return false };
        if own.starts_with("  File ") {
            frame = Some(own);
        }
        own.starts_with(char::is_alphabetic) && signs::of(line) != Some(Sign::Noise)
            || own
                .split(':')
                .next()
                .is_some_and(|name| name.ends_with("Warning") && !name.contains(' '))
    })?;
    if signs::of(line) == Some(Sign::Effect) {
        return None;
    }
    let mut quote = at(log, start, Sign::Exception)?;
    quote.lines.extend(frame.map(|frame| text::clip(frame.trim(), MAX_LINE)));
    Some(quote)
}

/// Python shows an exception that was caught above the one that its handler raised.
fn was_handled<'a>(after: impl Iterator<Item = &'a str>) -> bool {
    let mut own = after.filter(|line| !line.starts_with("E ")).take(5);
    own.any(|line| line.contains("During handling of the above exception"))
}

/// numpy and PyTorch put an assertion's values on the next lines.
fn rest_of_exception<'a>(first: &str, after: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    if !first.contains("AssertionError") && !first.ends_with(':') {
        return Vec::new();
    }
    let is_its_own = |line: &&str| {
        matches!(signs::of(line), None | Some(Sign::Trouble))
            && !line.contains("the above exception")
    };
    after.take_while(is_its_own).filter(|line| !line.is_empty()).take(4).collect()
}

fn of_pytest<'a>(at: usize, first: &'a str, after: impl Iterator<Item = &'a str>) -> Option<Quote> {
    // When a tool that the test started fails, the reason is in what that printed.
    if signs::of(&first[1..]) == Some(Sign::Effect) {
        let printed = after.skip_while(|line| !line.contains("- Captured stderr ")).skip(1);
        let printed = printed.take_while(|line| !line.starts_with(['-', '_', '='])).take(3);
        return Some(Quote::new(at, [&first[1..]].into_iter().chain(printed)));
    }
    let own = after.take_while(|line| *line == "E" || line.starts_with("E "));
    let own = own.filter(|line| !line.ends_with("Use -v to get more diff"));
    let lines: Vec<_> = [first].into_iter().chain(own).map(|line| &line[1..]).collect();
    // A syntax error comes last, below the place and the source.
    let from = lines.iter().position(|line| signs::of(line) == Some(Sign::Exception));
    let from = from.filter(|_| first.contains("File \"")).unwrap_or(0);
    Some(Quote::new(at, lines[from..].iter().chain(&lines[..from.min(1)]).copied()))
}

/// The newest frames that have a name.
fn top_of_stack<'a>(first: &str, after: impl Iterator<Item = &'a str> + Clone) -> Vec<&'a str> {
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^\s*(@ +0x\w+ +[^( ]|#\d+ +\w|\d+ +0x\w+ \w|File ".*", line \d+)"#).unwrap()
    });
    // Python lists every thread, and says which one crashed.
    let current = after.clone().position(|line| line.starts_with("Current thread"));
    let frames = after.skip(current.unwrap_or(0)).filter(|line| FRAME.is_match(line));
    frames.take(if first.contains("Python") { 1 } else { 2 }).collect()
}

/// ctest's summary names a failed test more plainly than its progress does.
fn in_summary(log: &str, at: usize) -> Option<&str> {
    let (number, _) = log[at..].lines().next()?.split_once('#')?.1.split_once(':')?;
    let (_, summary) = log[at..].split_once("The following tests FAILED:")?;
    summary.lines().find_map(|line| line.trim().strip_prefix(number)?.strip_prefix(" - "))
}

/// The last lines that a failed test printed, if its runner shows them.
fn end_of_output<'a>(after: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    static RUNNER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"^ *Start +\d+: |Test +#\d+: |^\d+% tests passed|^[A-Z]{4,}:? \S+ ?:: ?|^[*=]{5,}$|^=+ \d|^(not )?ok \d|^\[\d+/\d+\] |^ninja: ",
        )
        .unwrap()
    });
    let output = after.take_while(|line| !RUNNER.is_match(line));
    let says_why = |line: &&str| {
        !signs::says_nothing(line)
            && !line.contains("<N/A>")
            && !matches!(signs::of(line), Some(Sign::Noise | Sign::Effect))
    };
    let output = output.filter(says_why);
    let output: Vec<_> = output.collect();
    output[output.len().saturating_sub(4)..].to_vec()
}
