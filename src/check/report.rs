//! `report`: another tool's header claims the region, with the counts that the trace shows.

use super::control::cannot_fail;
use super::{Check, Evidence, Judged, header};
use crate::outcome::{Fault, Verdict};
use crate::suite::Job;
use crate::text;
use crate::trace::{Claim, State};

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    job.work.report.as_ref().map(|_| Check::live("report", judge)).into_iter().collect()
}

/// The exit status and the first line of one of the tool's two runs.
fn run(evidence: &Evidence, name: &str) -> Result<(String, String), Fault> {
    let status = evidence.folder.text(&format!("{name}.exit"))?;
    Ok((
        status.trim().to_owned(),
        header::first_line(&evidence.folder.text(&format!("{name}.log"))?),
    ))
}

fn judge(evidence: &Evidence) -> Judged {
    if evidence.job.work.report != evidence.record.work.report {
        return Err(Fault::unproved(
            "this evidence cannot decide it, as that run did not use this tool",
        ));
    }
    let scoped = evidence.trace()?;
    let (status, line) = run(evidence, "report")?;
    let region = text::line(scoped.region.as_ref().map_or("", |region| region.name()));
    let (inside, total) = (scoped.count_inside(), scoped.total());
    let expected = format!("region '{region}' ({inside} of {total})");
    if status != "0" {
        let said = evidence.folder.tail("report.stderr.log", 5);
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
    let (_, unmarked) = run(evidence, "report-control")?;
    Ok(match Claim::parse(&unmarked) {
        Some(_) => cannot_fail("the tool prints a scoped header even for a trace with no markers")
            .with_control(format!("still claimed the region with the markers removed: {unmarked}")),
        None => Verdict::pass(format!("the tool's header claims {expected}")).with_control(
            format!("failed, as it must, with the markers removed: {}", text::clip(&unmarked, 200)),
        ),
    })
}
