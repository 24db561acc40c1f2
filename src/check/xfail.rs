//! `xfail`, which excuses the failure that it names and nothing else.

use crate::outcome::{Status, Verdict};

/// It excuses a check that does not hold, never one that was not decided.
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
