//! The types that every format is read into. `assemble` builds them, and `scope` and the checks
//! read them.
//!
//! A trace can have millions of dispatches. To save memory, a timestamp, thread or id that the file
//! does not give is 0 and not an `Option`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::hip_log::HipLog;
use crate::warning::Warning;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub processes: Vec<Process>,
    /// Ordered by process, then by dispatch id.
    pub dispatches: Vec<Dispatch>,
    pub ranges: Vec<Range>,
    pub counters: Vec<Counter>,
    /// Files whose last row has no line end, which rocprofv3 always writes.
    pub unterminated: Vec<String>,
    /// Files with a header and no row. rocprofv3 leaves one only if it dies while writing.
    pub header_only: Vec<String>,
    /// The names of files that the profiler's log shows to be written twice.
    pub rewritten: BTreeSet<String>,
    pub undispatched: Vec<SuspectCall>,
    /// How many passes left dispatches, if the files are laid out by pass.
    pub passes: Option<usize>,
    pub passes_differ: bool,
    /// HIP's own log of each process, by pid.
    pub hip_logs: BTreeMap<u32, HipLog>,
    /// The processes that left any file.
    pub pids: BTreeSet<u32>,
    /// The processes that left a HIP call or a dispatch, or that paused the profiler.
    pub pids_with_rows: BTreeSet<u32>,
    /// How many times the profiler says that it repaired.
    pub repaired_times: usize,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub pid: Option<u32>,
    /// The file that has its dispatches, relative to the folder that was asked for.
    pub file: String,
    pub has_kernel_trace: bool,
    pub has_hip_trace: bool,
    /// Its kernels inherit the correlation id of the open range, as from ROCm 7.0.
    pub ranges_correlate: bool,
    pub paused: bool,
    pub has_rounded_times: bool,
    /// Its LDS sizes are the kernels' static ones, as in ROCm 7's CSV.
    pub has_static_lds: bool,
    /// The ids of dispatches that its file repeats, and that count under another process.
    pub copied_ids: Vec<u64>,
    /// Another pass of a process that is already counted.
    pub repeat: bool,
}

#[derive(Clone, Debug)]
pub struct Dispatch {
    pub kernel: Arc<Kernel>,
    pub id: u64,
    pub correlation: u64,
    pub start: u64,
    pub end: u64,
    /// When the HIP call that launched it began.
    pub launch: u64,
    pub process: u32,
    pub thread: u32,
}

impl Dispatch {
    pub fn duration(&self) -> Option<u64> {
        self.end.checked_sub(self.start).filter(|_| self.start != 0)
    }
}

/// A kernel with its GPU and launch sizes. Many dispatches share one.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub name: Arc<str>,
    pub id: u64,
    pub gpu: Option<Agent>,
    pub shape: Shape,
}

/// A GPU, as the profiler lists it.
#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub node: u64,
    pub arch: Arc<str>,
}

impl Kernel {
    pub fn arch(&self) -> Option<&Arc<str>> {
        self.gpu.as_ref().map(|gpu| &gpu.arch)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape {
    pub items: Option<[u64; 3]>,
    pub workgroup: Option<[u64; 3]>,
    pub vgpr: Option<u32>,
    pub accum_vgpr: Option<u32>,
    pub sgpr: Option<u32>,
    pub lds: Option<u32>,
    pub scratch: Option<u32>,
}

/// A roctx range, or a mark if it has no width.
#[derive(Clone, Debug, Default)]
pub struct Range {
    pub message: Arc<str>,
    /// The other of `Function` and `Name`, where a file fills both.
    pub alias: Option<Arc<str>>,
    pub correlation: u64,
    pub start: u64,
    pub end: u64,
    pub process: u32,
    pub thread: u32,
    /// A copy in a forked child, a later pass or another format: it scopes, but is not counted.
    pub repeat: bool,
}

impl Range {
    pub fn is_mark(&self) -> bool {
        self.start != 0 && self.start == self.end
    }

    pub fn messages(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&*self.message).chain(self.alias.as_deref())
    }
}

#[derive(Clone, Debug)]
pub struct Counter {
    pub name: Arc<str>,
    pub value: f64,
    pub dispatch: u64,
    pub process: u32,
}

/// The HIP calls that show whether a dispatch was lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallKind {
    KernelLaunch,
    GraphLaunch,
    EndCapture,
}

/// A HIP call that may lack its dispatch: a graph launch, or a call that came after the launch of
/// its process's last dispatch.
#[derive(Clone, Debug)]
pub struct SuspectCall {
    pub kind: CallKind,
    pub file: Arc<str>,
    pub process: u32,
    pub correlation: u64,
    pub start: u64,
    /// It came after the launch of its process's last dispatch.
    pub is_late: bool,
}

impl Trace {
    pub fn process(&self, index: u32) -> &Process {
        &self.processes[index as usize]
    }

    /// For each dispatch, whether its name passes `test`, which runs once for each kernel.
    pub fn named(&self, test: impl Fn(&str) -> bool) -> Vec<bool> {
        let mut known = FxHashMap::default();
        let mut passes =
            |name: &Arc<str>| *known.entry(name.as_ptr()).or_insert_with(|| test(name));
        self.dispatches.iter().map(|dispatch| passes(&dispatch.kernel.name)).collect()
    }

    /// Whether HIP's logs say which processes started it.
    pub fn shows_hip_starts(&self) -> bool {
        self.hip_logs.values().any(|log| !log.starts.is_empty())
    }

    /// The processes that dispatched a kernel, in order.
    pub fn dispatching(&self) -> Vec<u32> {
        let by_process = self.dispatches.chunk_by(|a, b| a.process == b.process);
        let mut found: Vec<u32> = by_process.map(|dispatches| dispatches[0].process).collect();
        found.sort_unstable();
        found.dedup();
        found.retain(|&index| !self.process(index).repeat);
        found
    }
}

/// Shares equal strings and kernels between rows.
#[derive(Default)]
pub(super) struct Interner {
    strings: FxHashMap<Box<[u8]>, Arc<str>>,
    kernels: FxHashMap<KernelKey, Arc<Kernel>>,
}

/// A kernel's name, id, GPU and shape, with texts by their address.
type KernelKey = (usize, u64, Option<(u64, usize)>, Shape);

impl Interner {
    pub fn string(&mut self, bytes: &[u8]) -> Arc<str> {
        if let Some(known) = self.strings.get(bytes) {
            return known.clone();
        }
        let text: Arc<str> = String::from_utf8_lossy(bytes).into();
        self.strings.insert(bytes.into(), text.clone());
        text
    }

    /// Names are compared by address, so they must come from [`Self::string`].
    pub fn kernel(&mut self, kernel: Kernel) -> Arc<Kernel> {
        let gpu = kernel.gpu.as_ref().map(|gpu| (gpu.node, gpu.arch.as_ptr() as usize));
        let key = (kernel.name.as_ptr() as usize, kernel.id, gpu, kernel.shape);
        self.kernels.entry(key).or_insert_with(|| Arc::new(kernel)).clone()
    }
}

/// ROCm 6.4's JSON holds wrapped-around register counts for some kernels.
pub(super) fn registers(count: Option<u64>) -> Option<u32> {
    count.filter(|&count| count <= 4096).map(|count| count as u32)
}

/// Each kernel's name and its number of dispatches, the commonest first.
pub fn tally<'a>(dispatches: impl Iterator<Item = &'a Dispatch>) -> Vec<(&'a str, usize)> {
    // A name can be thousands of bytes long, so names are first counted by their address.
    let mut by_address: FxHashMap<_, (&str, usize)> = FxHashMap::default();
    for name in dispatches.map(|dispatch| &dispatch.kernel.name) {
        let (_, count) = by_address.entry(name.as_ptr()).or_insert((name, 0));
        *count += 1;
    }
    let mut by_name: FxHashMap<&str, usize> = FxHashMap::default();
    for (name, count) in by_address.into_values() {
        *by_name.entry(name).or_default() += count;
    }
    let mut tally: Vec<_> = by_name.into_iter().collect();
    tally.sort_unstable_by_key(|&(name, count)| (std::cmp::Reverse(count), name));
    tally
}
