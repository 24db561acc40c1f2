//! `output`: what a gate prints, and what it must not.

use regex::{Regex, RegexBuilder};

use super::control::{Control, Finding, cannot_fail, prove};
use super::{Check, Evidence, Judged};
use crate::id::CheckKind;
use crate::outcome::Fault;
use crate::suite::{Job, Sought};
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(expect) = job.gate().and_then(|gate| gate.expect.output.as_ref()) else {
        return Vec::new();
    };
    vec![Check::live(CheckKind::Output, |evidence| judge(evidence, &expect.matches, &expect.lacks))]
}

struct Finder<'a> {
    written: &'a str,
    regex: Regex,
    /// Something that it must find.
    example: &'a str,
}

fn finders(all: &[Sought]) -> Result<Vec<Finder<'_>>, Fault> {
    let finders = all.iter().map(|sought| {
        let (written, pattern, example) = match sought {
            Sought::Text(text) => (text.as_str(), regex::escape(text), text.as_str()),
            Sought::Regex(own) => {
                (own.regex.0.as_str(), own.regex.to_string(), own.example.as_deref().unwrap_or(""))
            }
        };
        let regex =
            RegexBuilder::new(&pattern).multi_line(true).build().map_err(Fault::unproved)?;
        Ok(Finder { written, regex, example })
    });
    finders.collect()
}

fn test(output: &str, matches: &[Finder], lacks: &[Finder]) -> Finding {
    if let Some(missing) = matches.iter().find(|finder| !finder.regex.is_match(output)) {
        return Err(format!("expected `{}` in the output, and it is not there", missing.written));
    }
    for finder in lacks {
        if let Some(found) = finder.regex.find(output) {
            let line = output[..found.start()].matches('\n').count();
            let line = text::clip(output.lines().nth(line).unwrap_or_default(), 300);
            return Err(format!("expected no `{}` in the output, saw: {line}", finder.written));
        }
    }
    Ok(format!("the output has {} text(s) and lacks {}, as expected", matches.len(), lacks.len()))
}

fn judge(evidence: &Evidence, matches: &[Sought], lacks: &[Sought]) -> Judged {
    let (matches, lacks, output) = (finders(matches)?, finders(lacks)?, &evidence.output()?);
    let test = |output: &String| test(output, &matches, &lacks);
    if !lacks.is_empty() && test(output).is_ok() {
        evidence.require_whole_output()?;
    }
    if matches.is_empty() && output.trim().is_empty() {
        return Ok(cannot_fail(
            "the gate printed nothing, so it would lack anything; add `matches`",
        ));
    }
    let removed = matches.iter().map(|Finder { written, regex, .. }| {
        Control::new(format!("`{written}` removed"), move || {
            if regex.is_match("") {
                return Err(format!("`{written}` matches even empty output; make it stricter"));
            }
            // Whole lines, or what is left of one could match again.
            let rest: Vec<_> = output.lines().filter(|line| !regex.is_match(line)).collect();
            Ok(regex.replace_all(&rest.join("\n"), "").into_owned())
        })
    });
    let added = lacks.iter().map(|Finder { example, .. }| {
        Control::new(format!("`{example}` added"), move || Ok(format!("{output}\n{example}")))
    });
    Ok(prove(output, test, removed.chain(added)))
}
