//! The part of [`Evidence`] that reads a probe's trace through `trace/`, and finds its flaws. When
//! the trace is missing or empty, it asks `diagnose` who is at fault.

use std::path::PathBuf;

use super::diagnose;
use super::evidence::Evidence;
use crate::id::{Blocker, CheckKind};
use crate::outcome::Fault;
use crate::store::{FileKind, Provenance};
use crate::trace::{self, Asked, Flaw, FlawKind, Meter, Prefer, Scoped};

impl Evidence<'_> {
    /// The trace as it was read, whole or not.
    pub fn any_trace(&self) -> Result<&Scoped, Fault> {
        self.trace.get_or_init(|| self.read_trace()).as_ref().map_err(Fault::clone)
    }

    fn read_trace(&self) -> Result<Scoped, Fault> {
        let has_files = |path: &PathBuf| path.read_dir().is_ok_and(|mut all| all.next().is_some());
        let path = self.file(FileKind::Trace).map(|name| self.folder.join(name));
        let Some(path) = path.filter(has_files) else {
            return Err(diagnose::explain(self, Fault::workload(self.why_no_trace())));
        };
        let region = match self.job.probe() {
            Some(probe) => probe.scope().map_err(Fault::workload)?,
            None => None,
        };
        let prefer = if self.job.bounds_lds() { Prefer::Rocpd } else { Prefer::Quickest };
        trace::load(&path, region.as_ref(), prefer, &Meter::default())
            .map_err(|error| Fault::workload(error.relative_to(&self.folder.0)))
    }

    fn why_no_trace(&self) -> &'static str {
        if self.asked().attached {
            "the job left no trace. rocprofv3 writes none if it attaches before the workload has started the GPU runtime; raise `attach.after`"
        } else {
            "the job left no trace. rocprofv3 writes none if the workload is killed, calls _exit, or uses a ROCm runtime built without rocprofiler-register"
        }
    }

    /// How the profiler was run.
    pub(super) fn asked(&self) -> Asked {
        let profile = self.job.work.profile.clone().unwrap_or_default();
        let saved = self.text(FileKind::AttachRewritten).unwrap_or_default();
        Asked {
            // A recording may be of counters alone.
            kernel_trace: self.record.inputs.evidence == Provenance::Live,
            hip_trace: profile.hip_trace,
            attached: profile.attach.is_some(),
            filtered: profile.filter() != (None, None),
            passes: profile.counters.as_ref().map_or(1, |counters| counters.pmc.each().len()),
            saved_in_time: saved.lines().map(str::to_owned).collect(),
        }
    }

    pub fn flaws(&self) -> Result<&[Flaw], Fault> {
        let scoped = self.any_trace()?;
        Ok(self.flaws.get_or_init(|| trace::flaws(&scoped.trace, &self.asked())))
    }

    /// The trace, unless it is damaged. A count from part of a trace could pass by chance.
    pub fn trace(&self) -> Result<&Scoped, Fault> {
        self.require_unredacted(FileKind::Trace)?;
        let blocked = |fault: Fault| fault.blocking(Blocker::Check(CheckKind::Trace));
        let flaws = self.flaws().map_err(blocked)?;
        if let Some(damage) = flaws.iter().find(|flaw| flaw.kind == FlawKind::Damage) {
            return Err(blocked(self.blame_for(damage)));
        }
        self.any_trace().map_err(blocked)
    }

    /// A trace with no dispatch is the runner's doing if the job could not open its GPU.
    pub(super) fn blame_for(&self, flaw: &Flaw) -> Fault {
        let fault = Fault::workload(&flaw.message);
        let is_empty = self.any_trace().is_ok_and(|scoped| scoped.total() == 0);
        if is_empty { diagnose::explain(self, fault) } else { fault }
    }

    /// For a probe with a trace: whether HIP's logs say which processes should have left one.
    pub fn looks_for_untraced(&self) -> Option<bool> {
        let scoped = self.job.probe().and_then(|_| self.any_trace().ok())?;
        Some(scoped.trace.shows_hip_starts() && !self.asked().attached)
    }

    /// The HIP libraries that a probe's processes loaded, as far as their logs say.
    pub fn hip_libraries(&self) -> std::collections::BTreeSet<crate::trace::HipLibrary> {
        let scoped = self.job.probe().and_then(|_| self.any_trace().ok());
        let logs = scoped.into_iter().flat_map(|scoped| scoped.trace.hip_logs.values());
        logs.flat_map(|log| log.libraries.iter().cloned()).collect()
    }

    /// The processes that may have launched kernels unseen, unless the suite accepts that.
    pub(super) fn possible_losses(&self) -> impl Iterator<Item = &Flaw> {
        let is_strict = self.job.probe().is_some_and(|probe| probe.accept_lost.is_none());
        let flaws = if is_strict { self.flaws().unwrap_or_default() } else { &[] };
        flaws.iter().filter(|flaw| flaw.kind == FlawKind::PossiblyLostProcess)
    }

    /// Fails if a process may have launched kernels unseen, and nothing shows whether it did.
    pub(super) fn require_no_possible_loss(&self) -> Result<(), Fault> {
        match self.possible_losses().next() {
            Some(flaw) if self.record.asked_for_full_evidence() => {
                Err(Fault::unproved(&flaw.message))
            }
            _ => Ok(()),
        }
    }

    /// Fails if so many times were repaired that they could decide the time of these dispatches.
    pub(super) fn require_sound_times(&self, dispatches: usize) -> Result<(), Fault> {
        let repaired = self.any_trace()?.trace.repaired_times;
        if repaired > 0 && 2 * repaired >= dispatches {
            return Err(Fault::unproved(format!(
                "the profiler repaired {} (clock skew), which could decide the time of {}; time more launches, or use another runner",
                crate::text::count(repaired, "timestamp"),
                crate::text::count(dispatches, "dispatch")
            )));
        }
        Ok(())
    }

    /// This evidence with the dispatches that were placed by time all outside, and then all inside.
    /// A workload that does not use HIP has no launches to go by, and its suite says so.
    pub(super) fn with_doubts_settled(&self) -> impl Iterator<Item = Self> {
        let is_in_doubt = |scoped: &&Scoped| {
            !scoped.placed_by_time.is_empty()
                && self.record.asked_for_full_evidence()
                && (self.asked().hip_trace || scoped.trace.shows_hip_starts())
        };
        let scoped = self.any_trace().ok().filter(is_in_doubt);
        [false, true].into_iter().filter_map(move |inside| {
            let settled = Self::of_step(self.job, self.record, self.folder, self.role());
            settled.trace.set(Ok(scoped?.with_doubts_settled(inside))).ok()?;
            Some(settled)
        })
    }

    /// Whether such a flaw makes the probe red.
    pub fn is_failure(&self, flaw: FlawKind) -> bool {
        match flaw {
            FlawKind::Damage | FlawKind::Undispatched => true,
            FlawKind::LostProcess => self.job.probe().is_none_or(|it| it.accept_lost.is_none()),
            FlawKind::PossiblyLostProcess => false,
        }
    }
}
