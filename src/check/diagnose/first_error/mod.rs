//! Finds the error that an engineer would quote from the logs of a failure.
//!
//! A failure's last line seldom says why. `signs` ranks each line by its form, and the first line
//! of the best rank is taken. `quote` adds the lines that belong to it.

mod quote;
mod signs;

use quote::Quote;
use signs::Sign;

use super::scan::{first_failed_test, last_passed_test};
use crate::check::Evidence;
use crate::store::FileKind;

/// The words that a program ends with are among its last lines.
const LAST_LINES: usize = 200;

#[derive(Clone, Debug)]
pub struct FirstError {
    /// Which of the logs has it.
    pub log: usize,
    /// Where it begins in that log.
    pub at: usize,
    pub lines: Vec<String>,
    /// The exception that the program ended with, if that is another.
    pub last: Option<String>,
    /// No line looks like an error, so these are only the log's last words.
    pub is_a_guess: bool,
}

/// How surely a line says why something failed, from the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    LastLine,
    Effect,
    Trouble,
    FailedTest,
    Labelled,
    Error,
}

/// Of logs that tell as much, the last one is taken.
pub fn find(logs: &[&str]) -> Option<FirstError> {
    let each = logs.iter().enumerate().filter_map(|(index, log)| {
        let failed_test = first_failed_test(log);
        // What a test printed on its way to a pass is not the cause.
        let after_passes = last_passed_test(&log[..failed_test.unwrap_or(log.len())]);
        let found = first_in(log, after_passes.unwrap_or(0));
        let (rank, quote) = found.or_else(|| last_words(log))?;
        Some(((rank, failed_test.is_some()), index, quote))
    });
    let ((rank, has_failed_test), log, Quote { at, lines }) = each.max_by_key(|(key, ..)| *key)?;
    let last = if has_failed_test { None } else { last_exception(logs[log], at) };
    let last = last.filter(|last| !lines.contains(last));
    Some(FirstError { log, at, lines, last, is_a_guess: rank == Rank::LastLine })
}

fn first_in(log: &str, mut from: usize) -> Option<(Rank, Quote)> {
    let mut best: Option<(Rank, Quote)> = None;
    while let Some(word) = signs::next_candidate(log, from) {
        let start = log[..word].rfind('\n').map_or(0, |end| end + 1);
        from = log[word..].find('\n').map_or(log.len(), |end| word + end + 1);
        let Some(sign) = signs::of(log[start..from].trim_end()) else { continue };
        let rank = match sign {
            Sign::Noise | Sign::Effect | Sign::Trouble => continue,
            Sign::FailedTest => Rank::FailedTest,
            Sign::Labelled => Rank::Labelled,
            _ => Rank::Error,
        };
        if best.as_ref().is_some_and(|(best, _)| *best >= rank) {
            continue;
        }
        match quote::at(log, start, sign) {
            Some(quote) if rank == Rank::Error => return Some((rank, quote)),
            Some(quote) => best = Some((rank, quote)),
            // The rest of a handled exception is no cause either.
            None if sign == Sign::Pytest => {
                let mut rest = quote::lines_from(log, from);
                from = rest.find(|(_, line)| !line.starts_with('E')).map_or(log.len(), |it| it.0);
            }
            None => {}
        }
    }
    best
}

/// The last lines, from the last one back, each with where it begins.
fn end_of(log: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = log.split_inclusive('\n').rev().scan(log.len(), |at, line| {
        *at -= line.len();
        Some((*at, line.trim_end()))
    });
    lines.filter(|(_, line)| !crate::profiler::log::is_routine(line)).take(LAST_LINES)
}

/// For a log in which no line is plainly an error.
fn last_words(log: &str) -> Option<(Rank, Quote)> {
    let ranked =
        end_of(log).filter(|(_, line)| !signs::says_nothing(line)).filter_map(|(at, line)| {
            let rank = match signs::of(line) {
                Some(Sign::Noise) => return None,
                Some(Sign::Effect | Sign::Traceback) => Rank::Effect,
                _ if super::says_a_test_passed(line) => return None,
                Some(_) => Rank::Trouble,
                None => Rank::LastLine,
            };
            Some((rank, at, line))
        });
    let ranked: Vec<_> = ranked.take(30).collect();
    let &(rank, at, line) = ranked.iter().max_by_key(|&&(rank, at, _)| (rank, at))?;
    // What a build tool gave up on is just above where it says so.
    let above = ranked.iter().find(|it| rank == Rank::Effect && it.0 < rank && it.1 < at);
    Some((
        rank,
        Quote::new(above.map_or(at, |it| it.1), above.map(|it| it.2).into_iter().chain([line])),
    ))
}

/// The first error may be one that a program logged and survived.
fn last_exception(log: &str, first_error: usize) -> Option<String> {
    let mut later = end_of(log).take_while(|&(at, _)| at > first_error);
    let (at, line) = later.find(|(_, line)| signs::of(line) == Some(Sign::Exception))?;
    Quote::new(at, [line]).lines.pop()
}

impl Evidence<'_> {
    /// The logs in which [`Self::first_error`] looks, by their paths from the job's folder.
    pub fn logs(&self) -> Vec<&str> {
        [FileKind::Stdout, FileKind::Stderr].into_iter().filter_map(|log| self.file(log)).collect()
    }

    pub fn first_error(&self) -> Option<&FirstError> {
        let found = self.first_error.get_or_init(|| {
            let read = |log| self.folder.text(log).unwrap_or_default();
            let logs: Vec<_> = self.logs().into_iter().map(read).collect();
            let mut logs: Vec<_> = logs.iter().map(String::as_str).collect();
            // A program that died in a test did not die of what an earlier test printed.
            let running =
                self.progress().running.first().map(|name| format!("[ RUN      ] {name}"));
            let from = running.and_then(|line| logs.first()?.rfind(&line)).unwrap_or(0);
            if let Some(stdout) = logs.first_mut() {
                *stdout = &stdout[from..];
            }
            let found = find(&logs)?;
            Some(FirstError { at: found.at + if found.log == 0 { from } else { 0 }, ..found })
        });
        found.as_ref()
    }
}

impl FirstError {
    /// The lines to show.
    pub fn quote(&self) -> Vec<String> {
        let last = self.last.iter().map(|last| format!("and in the end: {last}"));
        self.lines.iter().cloned().chain(last).collect()
    }
}
