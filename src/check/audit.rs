//! The `report` check: another tool reads the probe's trace, and its header must give the region
//! and the counts that we find. For the control, the tool reads the trace again with no markers.

use super::control::cannot_fail;
use super::{Check, Evidence, Judged};
use crate::id::CheckKind;
use crate::outcome::{Fault, Verdict};
use crate::store::FileKind;
use crate::suite::Job;
use crate::text;
use crate::trace::{Claim, State};

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    if job.work.report.is_none() {
        return Vec::new();
    }
    vec![Check::live(CheckKind::Report, judge)]
}

/// The tool is given a trace and nothing else, so its header comes first.
fn first_line(output: &str) -> String {
    text::first_line(output.trim_start()).trim().to_owned()
}

fn judge(evidence: &Evidence) -> Judged {
    if evidence.job.work.report != evidence.record.inputs.work.report {
        return Err(Fault::undecidable("that run did not use this tool"));
    }
    let scoped = evidence.trace()?;
    let status = evidence.text(FileKind::ReportStatus)?;
    let status = status.trim();
    let line = first_line(&evidence.text(FileKind::ReportStdout)?);
    let region = text::line(scoped.region.as_ref().map_or("", |region| region.name()));
    let inside = scoped.count_inside();
    let total = scoped.total();
    let expected = format!("region '{region}' ({inside} of {total})");
    if status != "0" {
        let said = evidence
            .file(FileKind::ReportStderr)
            .map(|log| evidence.tail(log, 5))
            .unwrap_or_default();
        return Ok(Verdict::fail(
            format!("expected the tool to exit 0, saw exit {status}\n{said}").trim_end(),
        ));
    }
    if scoped.state != State::Scoped || Claim::parse(&line) != Some(Claim { region, inside, total })
    {
        let seen = text::clip(&line, 300);
        return Ok(Verdict::fail(format!(
            "expected a scoped header for {expected}, as the trace shows, saw: {seen}"
        )));
    }
    // The status shows that the second run came to its end.
    evidence.text(FileKind::ControlStatus)?;
    let unmarked = first_line(&evidence.text(FileKind::ControlStdout)?);
    Ok(match Claim::parse(&unmarked) {
        Some(_) => cannot_fail("the tool prints a scoped header even for a trace with no markers")
            .with_control(format!("still claimed the region with the markers removed: {unmarked}")),
        None => Verdict::pass(format!("the tool's header claims {expected}")).with_control(
            format!("failed, as it must, with the markers removed: {}", text::clip(&unmarked, 200)),
        ),
    })
}
