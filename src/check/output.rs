//! The `output` check: the job prints each text under `matches`, and none under `lacks`. For
//! `lacks` it also searches what the tests printed into the gate's JUnit report.

use regex::{Regex, RegexBuilder};

use super::broken_copy::{BrokenCopy, without_matches};
use super::control::{Control, Finding, cannot_fail, prove};
use super::{Check, Evidence, Judged, diagnose, junit};
use crate::id::CheckKind;
use crate::outcome::{Fault, Verdict};
use crate::suite::{Job, TextPattern};
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(expect) = job.output() else { return Vec::new() };
    vec![Check::live(CheckKind::Output, |evidence| judge(evidence, &expect.matches, &expect.lacks))]
}

struct Finder<'a> {
    written: &'a str,
    regex: Regex,
    /// Something that it must find.
    example: &'a str,
}

impl<'a> Finder<'a> {
    fn new(wanted: &'a TextPattern) -> Result<Self, Fault> {
        // The suite compiled the pattern to validate it. Here `^` and `$` must match at each line.
        let compile = |pattern: &str| {
            RegexBuilder::new(pattern).multi_line(true).build().map_err(Fault::unproved)
        };
        Ok(match wanted {
            TextPattern::Text(text) => {
                Self { written: text, regex: compile(&regex::escape(text))?, example: text }
            }
            TextPattern::Regex(own) => {
                let written = own.regex.0.as_str();
                let example = own.example.as_deref().unwrap_or("");
                Self { written, regex: compile(written)?, example }
            }
        })
    }
}

/// Whether an older encoding would spell the text in other bytes.
fn has_other_letters(text: &str) -> bool {
    text.chars().any(|c| c.is_alphabetic() && !c.is_ascii())
}

fn finders(all: &[TextPattern]) -> Result<Vec<Finder<'_>>, Fault> {
    all.iter().map(Finder::new).collect()
}

fn test(output: &str, matches: &[Finder], lacks: &[Finder]) -> Finding {
    if let Some(missing) = matches.iter().find(|finder| !finder.regex.is_match(output)) {
        return Err(format!("expected `{}` in the output, and it is not there", missing.written));
    }
    let of_tests = junit::without_verbose_ctest(output);
    match forbidden(of_tests.as_deref().unwrap_or(output), lacks, "the output") {
        Some(seen) => Err(seen),
        None => Ok(format!(
            "the output has {} and none of {}",
            text::count(matches.len(), "required text"),
            text::count(lacks.len(), "forbidden text")
        )),
    }
}

/// Describes the first of `lacks` that `output` has.
fn forbidden(output: &str, lacks: &[Finder], place: &str) -> Option<String> {
    lacks.iter().find_map(|finder| {
        let found = finder.regex.find(output)?;
        let line = output[..found.start()].matches('\n').count();
        let line = text::clip(output.lines().nth(line).unwrap_or_default(), 300);
        Some(format!("expected no `{}` in {place}, saw: {line}", finder.written))
    })
}

/// Why `lacks` cannot see all that the tests printed, if it cannot.
pub fn unseen(evidence: &Evidence) -> Option<String> {
    evidence.job.output().filter(|output| !output.lacks.is_empty())?;
    junit::printed(evidence).what_is_hidden(&evidence.output().ok()?, &evidence.job.work.run)
}

fn judge(evidence: &Evidence, matches: &[TextPattern], lacks: &[TextPattern]) -> Judged {
    let matches = finders(matches)?;
    let lacks = finders(lacks)?;
    let output = &evidence.output()?;
    let test = |output: &String| test(output, &matches, &lacks);
    let lacks_a_match = matches.iter().any(|finder| !finder.regex.is_match(output));
    if lacks_a_match {
        evidence.require_whole_output()?;
    } else if !lacks.is_empty() && test(output).is_ok() {
        let printed = junit::printed(evidence);
        if let Some(seen) =
            forbidden(&printed.text, &lacks, "the output that the test report contains")
        {
            return Ok(Verdict::fail(seen));
        }
        evidence.require_whole_output()?;
        if let Some(finder) = lacks.iter().find(|finder| has_other_letters(finder.written))
            && output.contains(char::REPLACEMENT_CHARACTER)
        {
            return Err(Fault::unproved(format!(
                "the output is not all UTF-8, so it may have `{}` in another encoding; have the job print UTF-8",
                finder.written
            )));
        }
        if let Some(hidden) = printed.what_is_hidden(output, &evidence.job.work.run)
            && evidence.record.asked_for_full_evidence()
        {
            return Err(Fault::unproved(hidden));
        }
    }
    // A probe's trace shows that it ran, even if it says nothing.
    if matches.is_empty() && output.trim().is_empty() && evidence.job.probe().is_none() {
        return Ok(cannot_fail(
            "the gate printed nothing, so it would lack anything; add `matches`",
        ));
    }
    let removed = matches.iter().map(|Finder { written, regex, .. }| {
        let what = format!("`{written}` removed");
        if regex.is_match("") {
            return Control::new(what, move || {
                Err(format!("`{written}` matches even empty output; make it stricter"))
            });
        }
        let spoil = move |copy: &mut BrokenCopy| copy.edit_logs(|log| without_matches(log, regex));
        Control::stored(what, evidence, spoil, |broken| broken.output())
    });
    let added = lacks.iter().map(|Finder { example, .. }| {
        let spoil = move |copy: &mut BrokenCopy| copy.add_to_output(example);
        Control::stored(format!("`{example}` added"), evidence, spoil, |broken| broken.output())
    });
    let verdict = prove(output, test, removed.chain(added));
    if lacks_a_match {
        return diagnose::unless_the_runners(evidence, verdict);
    }
    Ok(verdict)
}
