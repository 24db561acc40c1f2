//! Finds the processes that used HIP and left no trace. It compares the processes that have a HIP
//! log (see `hip_log`) with those that have trace files.

use super::model::{Asked, Flaw, FlawKind};
use crate::text;
use crate::trace::hip_log::{HipLog, HipStart};
use crate::trace::model::Trace;

/// What is missing of one process.
#[derive(Clone, Copy, PartialEq)]
enum Loss {
    /// It may have launched kernels, and left no trace.
    Whole,
    /// It may have launched kernels before it called `exec`.
    BeforeExec,
    /// It left no trace and loaded no GPU code, but these logs do not say who submitted work.
    Unclear,
    /// It submitted work, and with no HIP trace nothing shows that the profiler saw it.
    Unhooked,
    /// It left no trace, and its log says nothing.
    Silent,
}

impl Loss {
    const ALL: [Self; 5] =
        [Self::Whole, Self::BeforeExec, Self::Unclear, Self::Unhooked, Self::Silent];

    fn flaw(self, pids: &[u32]) -> Flaw {
        let noun = if pids.len() == 1 { "process" } else { "processes" };
        let who = format!("{noun} {}", text::list(pids));
        match self {
            Self::Whole => {
                let seen = format!(
                    "{who} started HIP and left no trace, so any kernels launched there are unseen"
                );
                Flaw::new(FlawKind::LostProcess, seen).with_advice(
                    "rocprofv3 sees nothing of a process that is killed, leaves through _exit as a forked \
                     multiprocessing child does, or has a HIP without rocprofiler-register; use the `spawn` start method and join the child, \
                     or give the probe `accept_lost: REASON`",
                )
            }
            Self::BeforeExec => {
                let seen = format!(
                    "{who} started HIP and then called exec, so any kernels launched before that are \
                     unseen"
                );
                Flaw::new(FlawKind::LostProcess, seen).with_advice(
                    "Run the next program as a child, or give the probe `accept_lost: REASON`",
                )
            }
            Self::Unclear => {
                let seen = format!(
                    "{who} started HIP with no trace to show for it, and HIP's logs do not say which processes submitted work"
                );
                Flaw::new(FlawKind::PossiblyLostProcess, seen).with_advice(
        "If the command sets AMD_LOG_MASK, remove that, or give the probe `accept_lost: REASON`",
    )
            }
            Self::Unhooked => {
                let seen = format!("{who} submitted work to a GPU and left no dispatch");
                Flaw::new(FlawKind::PossiblyLostProcess, seen).with_advice(
        "Remove `hip_trace: false` to see what it did, or give the probe `accept_lost: REASON`",
    )
            }
            Self::Silent => {
                let seen = format!(
                    "{who} loaded HIP and left no trace and an empty HIP log, so any kernels launched there are unseen"
                );
                Flaw::new(FlawKind::PossiblyLostProcess, seen).with_advice(
        "If the command sets AMD_LOG_LEVEL, move that to `env`, or give the probe `accept_lost: REASON`",
    )
            }
        }
    }
}

pub fn untraced(trace: &Trace, asked: &Asked) -> Vec<Flaw> {
    if asked.attached {
        return Vec::new();
    }
    // A line that a log lacks means something only if this run's HIP writes that line at all.
    let logs_show_code = trace.hip_logs.values().any(HipLog::shows_loaded_code);
    let logs_show_queues = trace.hip_logs.values().any(HipLog::shows_a_queue);
    let may_have_launched = |start: &HipStart| {
        start.loaded_code || start.made_queue || !(logs_show_code || logs_show_queues)
    };
    let loss_of = |pid: u32, log: &HipLog| {
        let has_rows = trace.pids_with_rows.contains(&pid);
        // Starting HIP is a HIP call, so where those are traced a list of GPUs alone is not enough.
        let is_traced = has_rows || (!asked.hip_trace && trace.pids.contains(&pid));
        let untraced_starts = match log.starts.split_last() {
            Some((_, before_exec)) if is_traced => before_exec,
            _ => &log.starts[..],
        };
        if untraced_starts.iter().any(may_have_launched) {
            Some(if is_traced { Loss::BeforeExec } else { Loss::Whole })
        } else if !untraced_starts.is_empty() {
            (!logs_show_queues).then_some(Loss::Unclear)
        } else if is_traced {
            (!has_rows && log.shows_a_queue()).then_some(Loss::Unhooked)
        } else {
            Some(if log.is_empty { Loss::Silent } else { Loss::Whole })
        }
    };
    let mut flaws = Vec::new();
    for loss in Loss::ALL {
        let logs = trace.hip_logs.iter().filter(|&(&pid, log)| loss_of(pid, log) == Some(loss));
        let pids: Vec<_> = logs.map(|(&pid, _)| pid).collect();
        if !pids.is_empty() {
            flaws.push(loss.flaw(&pids));
        }
    }
    flaws
}
