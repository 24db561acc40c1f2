//! `header`: the first line of a gate's stdout is a scoped header.

use super::control::{Control, Finding, prove};
use super::{Check, scoped};
use crate::store::FileKind;
use crate::suite::Job;
use crate::text;
use crate::trace::Claim;

pub fn checks(job: &Job) -> Vec<Check<'_>> {
    let Some(expect) = job.gate().and_then(|gate| gate.expect.header.as_ref()) else {
        return Vec::new();
    };
    vec![Check::live("header", |evidence| {
        let line = first_line(&evidence.text(FileKind::Stdout)?);
        let scope = format!("region '{}'", text::line(&expect.region));
        let unscoped = Control::new("the region removed from the header", || {
            Ok(line.replace(&scope, "ALL kernels"))
        });
        Ok(prove(&line, |line| test(line, &expect.region, expect.all_inside), [unscoped]))
    })]
}

/// Only this line counts: scope words in a report's body prove nothing.
pub fn first_line(output: &str) -> String {
    output.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default().to_owned()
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
