//! Applies a job's `xfail` to a verdict, as the last stage of judging. An expected failure is no
//! longer red, and an unexpected pass becomes red.

use crate::outcome::{Status, Verdict};

/// An xfail excuses a check that failed, and never one that could not be decided.
pub fn apply(verdict: Verdict, xfail: Option<&String>) -> Verdict {
    let Some(reason) = xfail else { return verdict };
    match (verdict.status, verdict.inexcusable) {
        (Status::Fail, Some(why)) => Verdict {
            message: format!("{}\nthe xfail does not cover this: {why}", verdict.message),
            ..verdict
        },
        (Status::Fail, None) => {
            let message = format!("expected to fail ({reason}): {}", verdict.message);
            Verdict { status: Status::Xfail, cause: None, message, ..verdict }
        }
        (Status::Pass, _) => {
            let message = format!(
                "expected to fail ({reason}), but it passed: {}; remove the xfail",
                verdict.message
            );
            Verdict { control: verdict.control, is_unexpected_pass: true, ..Verdict::fail(message) }
        }
        _ => verdict,
    }
}
