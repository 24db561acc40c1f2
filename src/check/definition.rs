//! What a check is: a name, the evidence that it needs, and a function that judges that evidence.
//! Each check's file makes these, and `plan/` lists them before anything runs.

use super::evidence::Evidence;
use crate::id::CheckName;
use crate::outcome::{Fault, Verdict};
use crate::store::Provenance;
use crate::suite::Job;

/// A verdict, or the fault that kept the evidence from giving one.
pub type Judged = Result<Verdict, Fault>;

/// What it takes to decide a check.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    /// A trace alone, so a recording will do.
    Trace,
    LiveRun,
}

pub struct Check<'a> {
    pub name: CheckName,
    pub(super) needs: Needs,
    /// It judges times or counter values, which mean nothing under an emulator.
    needs_hardware: bool,
    pub(super) judge: Box<dyn Fn(&Evidence) -> Judged + 'a>,
}

impl<'a> Check<'a> {
    /// A check that needs the job to have run, so `--recorded` leaves it out.
    pub(super) fn live(
        name: impl Into<CheckName>,
        judge: impl Fn(&Evidence) -> Judged + 'a,
    ) -> Self {
        Self {
            name: name.into(),
            needs: Needs::LiveRun,
            needs_hardware: false,
            judge: Box::new(judge),
        }
    }

    /// A check that needs only a trace, so it can judge a recording too.
    pub(super) fn on_trace(
        name: impl Into<CheckName>,
        judge: impl Fn(&Evidence) -> Judged + 'a,
    ) -> Self {
        Self { needs: Needs::Trace, ..Self::live(name, judge) }
    }

    /// Leaves the check out on an emulated target.
    pub(super) fn on_hardware(self) -> Self {
        Self { needs_hardware: true, ..self }
    }

    /// Why this kind of evidence cannot decide the check, if it cannot.
    pub fn why_left_out(&self, job: &Job, evidence: Provenance) -> Option<&'static str> {
        if self.needs_hardware && job.work.emulated {
            return Some("needs hardware, and the target is emulated");
        }
        match evidence {
            Provenance::Live => None,
            Provenance::Recorded if job.probe().is_some_and(|probe| !probe.recorded) => {
                Some("has no recording")
            }
            Provenance::Recorded if self.needs != Needs::Trace => Some("needs a live run"),
            Provenance::Recorded => None,
        }
    }
}
