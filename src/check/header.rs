//! The `header` check: the first kernel report that a gate prints says that it is scoped to the
//! region. `trace/kernel_report.rs` parses that line.

use super::control::{Control, Finding, prove};
use super::{Check, Evidence, scoped};
use crate::id::CheckKind;
use crate::store::FileKind;
use crate::suite::Job;
use crate::text;
use crate::trace::Claim;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(expect) = job.gate().and_then(|gate| gate.expect.header.as_ref()) else {
        return Vec::new();
    };
    vec![Check::live(CheckKind::Header, |evidence| {
        let read = |evidence: &Evidence| Ok(header_line(&evidence.text(FileKind::Stdout)?));
        let line = read(evidence)?;
        let scope = format!("region '{}'", text::line(&expect.region));
        let unscoped = Control::stored(
            "the region removed from the header",
            evidence,
            |copy| copy.edit_logs(|log| log.replace(&scope, "ALL kernels")),
            read,
        );
        Ok(prove(&line, |line| test(line, &expect.region, expect.all_inside), [unscoped]))
    })]
}

/// The first header of any kind, which may follow a banner. The search stops at a report's first
/// row, since a kernel's name could look like a header.
fn header_line(output: &str) -> String {
    let mut lines = output.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_row = |line: &str| line.contains(" us |");
    let is_header = |line: &&str| {
        line.starts_with("rocprofv3 kernel profile (") || line.contains("ALL kernels")
    };
    let header = lines.clone().take_while(|line| !is_row(line)).find(is_header);
    header.or(lines.next()).unwrap_or_default().to_owned()
}

fn test(line: &str, region: &str, all_inside: bool) -> Finding {
    let seen = text::clip(line, 300);
    match Claim::parse(line).filter(|claim| claim.region == text::line(region)) {
        None => Err(format!("expected a header scoped to region '{region}' (N of M), saw: {seen}")),
        Some(claim) => match scoped::share(claim.inside, claim.total, all_inside) {
            Ok(()) => Ok(seen),
            Err(expected) => Err(format!("expected {expected}, saw: {seen}")),
        },
    }
}
