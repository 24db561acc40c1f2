//! `output`: what a gate prints, and what it must not.

use regex::{Regex, RegexBuilder};

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, Judged};
use crate::outcome::Fault;
use crate::suite::Job;
use crate::text;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(expect) = job.gate().and_then(|gate| gate.expect.output.as_ref()) else {
        return Vec::new();
    };
    vec![Check::live("output", |evidence| judge(evidence, &expect.matches, &expect.lacks))]
}

/// Finds `text` as it is written too, or `lacks: ["error (fatal)"]` would never find that.
fn finder(text: &str) -> Result<(&str, Regex), Fault> {
    let literal = regex::escape(text);
    let either = if Regex::new(text).is_ok() { format!("{literal}|(?:{text})") } else { literal };
    Ok((text, RegexBuilder::new(&either).multi_line(true).build().map_err(Fault::unproved)?))
}

fn judge(evidence: &Evidence, matches: &[String], lacks: &[String]) -> Judged {
    let [matches, lacks] =
        [matches, lacks].map(|all| all.iter().map(|text| finder(text)).collect());
    let (matches, lacks): (Result<Vec<_>, _>, Result<Vec<_>, _>) = (matches, lacks);
    let (matches, lacks, output) = (matches?, lacks?, &evidence.output()?);
    let test = |output: &String| -> Finding {
        if let Some((text, _)) = matches.iter().find(|(_, finder)| !finder.is_match(output)) {
            return Err(format!("expected `{text}` in the output, and it is not there"));
        }
        if let Some((text, found)) =
            lacks.iter().find_map(|(text, finder)| Some((text, finder.find(output)?)))
        {
            let start = output[..found.start()].rfind('\n').map_or(0, |at| at + 1);
            let line = text::clip(output[start..].lines().next().unwrap_or_default(), 300);
            return Err(format!("expected no `{text}` in the output, saw: {line}"));
        }
        Ok(format!(
            "the output has {} text(s) and lacks {}, as expected",
            matches.len(),
            lacks.len()
        ))
    };
    if !lacks.is_empty() && test(output).is_ok() {
        evidence.require_whole_output()?;
    }
    // A pattern that empty output would satisfy shows nothing, however its matches are removed.
    let removed = matches.iter().map(|(text, finder)| {
        Control::new(format!("`{text}` removed"), move || match finder.is_match("") {
            true => Err(format!("`{text}` matches even empty output; make it stricter")),
            false => Ok(output
                .lines()
                .filter(|line| !finder.is_match(line))
                .collect::<Vec<_>>()
                .join("\n"))
            .map(|rest| finder.replace_all(&rest, "").into_owned()),
        })
    });
    let added = lacks.iter().map(|(text, _)| {
        Control::new(format!("`{text}` added"), move || Ok(format!("{output}\n{text}")))
    });
    Ok(prove(output, test, removed.chain(added)))
}
