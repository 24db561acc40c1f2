//! Shows that a check can fail, by running it again on spoiled evidence.

use crate::outcome::{Fault, Verdict};

/// What was seen: `Ok` if the check holds.
pub type Finding = Result<String, String>;

pub fn finding(holds: bool, seen: String) -> Finding {
    if holds { Ok(seen) } else { Err(seen) }
}

pub fn verdict(finding: Finding) -> Verdict {
    finding.map_or_else(Verdict::fail, Verdict::pass)
}

/// One way to spoil evidence. The error says why this evidence cannot be spoiled so.
pub struct Control<'a, E> {
    what: String,
    spoil: Box<dyn FnOnce() -> Result<E, String> + 'a>,
}

impl<'a, E> Control<'a, E> {
    pub fn new(what: impl ToString, spoil: impl FnOnce() -> Result<E, String> + 'a) -> Self {
        Self { what: what.to_string(), spoil: Box::new(spoil) }
    }
}

pub fn cannot_fail(why: &str) -> Verdict {
    Fault::unproved(format!("this check cannot fail: {why}")).into()
}

/// Passes only if `test` holds on `seen`, and fails under every one of `controls`.
pub fn prove<'a, E>(
    seen: &E,
    test: impl Fn(&E) -> Finding,
    controls: impl IntoIterator<Item = Control<'a, E>>,
) -> Verdict {
    let held = match test(seen) {
        Ok(held) => held,
        Err(seen) => return Verdict::fail(seen),
    };
    let mut done = Vec::new();
    for Control { what, spoil } in controls {
        match spoil().map(|spoiled| test(&spoiled)) {
            Ok(Err(_)) => done.push(what),
            Ok(Ok(_)) => {
                let why = format!("it still holds with {what} ({held}); tighten it");
                return cannot_fail(&why).with_control(format!("still held with {what}"));
            }
            Err(why) => {
                return cannot_fail(&why).with_control(format!("could not run with {what}"));
            }
        }
    }
    if done.is_empty() {
        return cannot_fail(&format!(
            "any result would do ({held}); set a minimum above 0, or a maximum"
        ));
    }
    Verdict::pass(held)
        .with_control(format!("failed, as it must, with {}", done.join("; and with ")))
}
