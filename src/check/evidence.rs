//! What a check may look at. The trace is read once, however many checks and controls use it.

use std::cell::{OnceCell, RefCell};

use crate::evidence::{Ending, Folder, Record, STDERR, STDOUT, TRACE};
use crate::outcome::{Fault, Verdict};
use crate::suite::Job;
use crate::trace::{self, Asked, Flaw, FlawKind, Meter, Scoped};

pub struct Evidence<'a> {
    pub job: &'a Job,
    pub record: &'a Record,
    pub folder: &'a Folder,
    /// Results that a check found in the job's own report.
    pub(super) cases: RefCell<Vec<(String, Verdict)>>,
    read: OnceCell<Result<Scoped, Fault>>,
    flaws: OnceCell<Vec<Flaw>>,
}

impl<'a> Evidence<'a> {
    pub fn new(job: &'a Job, record: &'a Record, folder: &'a Folder) -> Self {
        Self {
            job,
            record,
            folder,
            cases: RefCell::default(),
            read: OnceCell::new(),
            flaws: OnceCell::new(),
        }
    }

    /// The trace as it was read, whole or not.
    pub fn any_trace(&self) -> Result<&Scoped, Fault> {
        let read = || {
            let path = self.folder.join(TRACE);
            if path.read_dir().map_or(true, |mut entries| entries.next().is_none()) {
                return Err(Fault::workload(
                    "the job left no trace. rocprofv3 writes none if the workload is killed, calls \
                     _exit, or uses a ROCm runtime built without rocprofiler-register",
                ));
            }
            let region = self.job.probe().map(|probe| probe.scope()).transpose();
            let region = region.map_err(Fault::workload)?.flatten();
            trace::load(&path, region.as_ref(), &Meter::default())
                .map_err(|error| Fault::workload(error.relative_to(&self.folder.0)))
        };
        self.read.get_or_init(read).as_ref().map_err(Fault::clone)
    }

    /// How the profiler was run.
    pub(super) fn asked(&self) -> Asked {
        let profile = self.job.work.profile.clone().unwrap_or_default();
        let counters = profile.counters.as_ref();
        Asked {
            // A recording may be of counters alone.
            kernel_trace: self.record.evidence == crate::evidence::Source::Live,
            hip_trace: profile.hip_trace,
            attached: profile.attach.is_some(),
            filtered: counters.is_some_and(|it| it.kernels.is_some() || it.iterations.is_some()),
            passes: counters.map_or(1, |counters| counters.pmc.each().len()),
            saved_in_time: Vec::new(),
        }
    }

    fn flaws(&self) -> Result<&[Flaw], Fault> {
        let scoped = self.any_trace()?;
        Ok(self.flaws.get_or_init(|| trace::flaws(&scoped.trace, &self.asked())))
    }

    /// The trace, unless it is damaged. A count from part of one would only look right.
    pub(super) fn trace(&self) -> Result<&Scoped, Fault> {
        let undamaged = self.flaws().and_then(|flaws| {
            match flaws.iter().find(|flaw| flaw.kind == FlawKind::Damage) {
                Some(damage) => Err(Fault::workload(&damage.message)),
                None => self.any_trace(),
            }
        });
        undamaged.map_err(|fault| fault.blocking("trace"))
    }

    pub(super) fn ending(&self) -> Result<Ending, Fault> {
        self.record.ending.ok_or_else(|| Fault::unproved("not run: the job has no exit status"))
    }

    /// Stdout, then stderr.
    pub(super) fn output(&self) -> Result<String, Fault> {
        Ok(self.folder.text(STDOUT)? + "\n" + &self.folder.text(STDERR)?)
    }

    /// Fails if part of the output is gone, so that nothing can be said to be absent from it.
    pub(super) fn require_whole_output(&self) -> Result<(), Fault> {
        match self.record.capped.iter().find(|log| [STDOUT, STDERR].contains(&log.as_str())) {
            Some(log) => Err(Fault::unproved(format!(
                "{log} passed its cap, so part of it is unread; raise limits.log"
            ))),
            None => Ok(()),
        }
    }

    /// What weakens this job's results without failing a check.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.record.warnings.clone();
        let capped = |log| format!("{log} passed its cap (limits.log), so its middle is left out");
        warnings.extend(self.record.capped.iter().map(capped));
        let work = &self.record.work;
        let operator = work.run.iter().find(|word| ["&&", "||", "|", ">"].contains(&word.as_str()));
        warnings.extend(operator.map(|word| format!("`{word}` is passed as an argument, since no shell reads the command; use [sh, -c, ...]")));
        if work.env.contains_key("HSA_OVERRIDE_GFX_VERSION") {
            warnings
                .push("HSA_OVERRIDE_GFX_VERSION is set, so the GPU may not be what it says".into());
        }
        if self.job.probe().is_some() && self.record.fault.is_none() {
            warnings.extend(self.any_trace().iter().flat_map(|scoped| scoped.warnings.clone()));

            warnings.extend(super::diagnose::warnings(self));
        }
        warnings
    }
}
