//! Shows that a check can fail, by running it again on spoiled evidence.

use crate::outcome::{Fault, Verdict};

/// What was seen: `Ok` if the check holds.
pub type Finding = Result<String, String>;

pub fn finding(holds: bool, seen: String) -> Finding {
    if holds { Ok(seen) } else { Err(seen) }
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
                let why = format!("it still passes with {what} ({held}); tighten it");
                return cannot_fail(&why).with_control(format!("still passed with {what}"));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::{Cause, Status};

    /// Proves that `seen` is under 10, with controls that give these numbers.
    fn under_ten(seen: u32, spoiled: &[Result<u32, &str>]) -> Verdict {
        let controls = spoiled
            .iter()
            .map(|own| Control::new(format!("{own:?}"), || own.map_err(str::to_owned)));
        prove(&seen, |&number| finding(number < 10, format!("saw {number}")), controls)
    }

    #[test]
    fn a_check_passes_only_if_it_holds_and_every_control_fails() {
        let verdict = under_ten(3, &[Ok(10), Ok(11)]);
        assert_eq!((verdict.status, &*verdict.message), (Status::Pass, "saw 3"));
        assert_eq!(verdict.control.unwrap(), "failed, as it must, with Ok(10); and with Ok(11)");
    }

    #[test]
    fn a_check_that_does_not_hold_fails_whatever_its_controls() {
        assert_eq!(under_ten(10, &[Ok(1)]), Verdict::fail("saw 10"));
    }

    #[test]
    fn a_control_that_holds_or_cannot_run_or_is_missing_proves_nothing() {
        for controls in [&[Ok(10), Ok(9)][..], &[Ok(10), Err("no way")], &[]] {
            let verdict = under_ten(3, controls);
            assert_eq!(
                (verdict.status, verdict.cause),
                (Status::Error, Some(Cause::Unproved)),
                "{controls:?}"
            );
        }
    }
}
