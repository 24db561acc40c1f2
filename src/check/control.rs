//! Shows that a check can fail. A control is a deliberately broken copy of the evidence, and
//! [`prove`] passes a check only if its test fails on every such copy.
//!
//! A control breaks the stored files and reads them again, so that it tests the reader too. Where
//! that would cost too much it changes what was read, and the report says so.

use std::io;

use super::Evidence;
use super::broken_copy::BrokenCopy;
use crate::outcome::{Fault, Verdict};

/// What the report adds to the controls that did not go through the reader.
pub const IN_MEMORY: &str = "(in memory)";

/// What a test saw, in words. It is `Ok` if the test passed.
pub type Finding = Result<String, String>;

pub fn finding(passes: bool, seen: String) -> Finding {
    if passes { Ok(seen) } else { Err(seen) }
}

/// One way to break evidence on purpose, so that a test must fail on it.
pub struct Control<'a, E> {
    /// The change, worded to follow "with", as in "the markers removed".
    what: String,
    /// Makes the broken copy. The error says why this evidence cannot be broken in this way.
    make_broken: Box<dyn FnOnce() -> Result<Broken<E>, String> + 'a>,
}

pub enum Broken<E> {
    Stored(E),
    InMemory(E),
}

impl<'a, E> Control<'a, E> {
    /// Changes what has been read.
    pub fn new(what: impl ToString, make_broken: impl FnOnce() -> Result<E, String> + 'a) -> Self {
        Self::either(what, || make_broken().map(Broken::InMemory))
    }

    /// Breaks a copy of the job's folder, and has `read` read that.
    pub fn stored(
        what: impl ToString,
        evidence: &'a Evidence,
        spoil: impl FnOnce(&mut BrokenCopy) -> io::Result<()> + 'a,
        read: impl FnOnce(&Evidence) -> Result<E, Fault> + 'a,
    ) -> Self {
        Self::either(what, || evidence.read_broken(spoil, read).map(Broken::Stored))
    }

    pub fn either(
        what: impl ToString,
        make_broken: impl FnOnce() -> Result<Broken<E>, String> + 'a,
    ) -> Self {
        Self { what: what.to_string(), make_broken: Box::new(make_broken) }
    }
}

pub fn cannot_fail(why: &str) -> Verdict {
    Fault::unproved(format!("this check cannot fail: {why}")).into()
}

/// Passes only if `test` passes on `seen` and fails under every one of `controls`. There must be at
/// least one control.
pub fn prove<'a, E>(
    seen: &E,
    test: impl Fn(&E) -> Finding,
    controls: impl IntoIterator<Item = Control<'a, E>>,
) -> Verdict {
    let passed = match test(seen) {
        Ok(message) => message,
        Err(message) => return Verdict::fail(message),
    };
    let mut done = Vec::new();
    for Control { what, make_broken } in controls {
        let (broken, what) = match make_broken() {
            Ok(Broken::Stored(broken)) => (broken, what),
            Ok(Broken::InMemory(broken)) => (broken, format!("{what} {IN_MEMORY}")),
            Err(why) => {
                return cannot_fail(&why).with_control(format!("could not run with {what}"));
            }
        };
        if test(&broken).is_ok() {
            let why = format!("it still passes with {what} ({passed}); tighten it");
            return cannot_fail(&why).with_control(format!("still passed with {what}"));
        }
        done.push(what);
    }
    if done.is_empty() {
        return cannot_fail(&format!(
            "any result would do ({passed}); set a minimum above 0, or a maximum"
        ));
    }
    let control = format!("failed, as it must, with {}", done.join("; and with "));
    Verdict::pass(passed).with_control(control)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::{Cause, Status};

    /// Proves that `seen` is under 10, with controls that give these numbers.
    fn under_ten(seen: u32, broken: &[Result<u32, &str>]) -> Verdict {
        let controls = broken
            .iter()
            .map(|own| Control::new(format!("{own:?}"), || own.map_err(str::to_owned)));
        prove(&seen, |&number| finding(number < 10, format!("saw {number}")), controls)
    }

    #[test]
    fn a_check_passes_only_if_its_test_passes_and_every_control_fails() {
        let verdict = under_ten(3, &[Ok(10), Ok(11)]);
        assert_eq!((verdict.status, &*verdict.message), (Status::Pass, "saw 3"));
        let control =
            format!("failed, as it must, with Ok(10) {IN_MEMORY}; and with Ok(11) {IN_MEMORY}");
        assert_eq!(verdict.control.unwrap(), control);
    }

    #[test]
    fn a_failing_test_fails_the_check_whatever_its_controls() {
        assert_eq!(under_ten(10, &[Ok(1)]), Verdict::fail("saw 10"));
    }

    #[test]
    fn a_control_that_passes_or_cannot_run_or_is_missing_proves_nothing() {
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
