//! Joins the rows that the readers found into one trace. It pairs each dispatch with the HIP call
//! that launched it, and drops the copies that forks, passes and repeated exports leave.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};

use super::launches;
use super::location::{Location, PassOfRun};
use super::model::{Dispatch, Process, Range, SuspectCall, Trace};
use super::passes;
use crate::warning::Warning;

/// Numbers processes by a key, from any thread.
#[derive(Default)]
pub struct ProcessKeys(Mutex<FxHashMap<String, u32>>);

impl ProcessKeys {
    pub fn index(&self, key: &str) -> u32 {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let next = known.len() as u32;
        *known.entry(key.to_owned()).or_insert(next)
    }
}

/// A HIP call that may have launched a dispatch.
pub struct Launch {
    pub correlation: u64,
    pub start: u64,
    pub process: u32,
    pub thread: u32,
    pub pid: u32,
}

/// A bit set of the dispatches' correlation ids, so that other HIP calls need not be kept. Like a
/// Bloom filter, it may claim an id that it was not given, but it never misses one.
pub struct Wanted(Vec<u64>);

impl Wanted {
    pub fn new(count: usize, ids: impl Iterator<Item = (u32, u64)>) -> Self {
        let mut wanted = Self(vec![0; count.next_power_of_two()]);
        for (process, correlation) in ids {
            let (word, bit) = wanted.slot(process, correlation);
            wanted.0[word] |= bit;
        }
        wanted
    }

    pub fn of(reading: &Reading) -> Self {
        let traced = &reading.trace.dispatches;
        let counted = &reading.counted;
        let ids = traced.iter().chain(counted).map(|d| (d.process, d.correlation));
        Self::new(traced.len() + counted.len(), ids)
    }

    fn slot(&self, process: u32, correlation: u64) -> (usize, u64) {
        let at = correlation.wrapping_add(u64::from(process) * 0x9e37_79b9);
        ((at / 64) as usize & (self.0.len() - 1), 1 << (at % 64))
    }

    #[inline]
    pub fn has(&self, process: u32, correlation: u64) -> bool {
        let (word, bit) = self.slot(process, correlation);
        self.0[word] & bit != 0
    }
}

/// A trace while its files are being read. Each reader adds its rows, and `finish` joins them.
#[derive(Default)]
pub struct Reading {
    pub trace: Trace,
    pub keys: ProcessKeys,
    /// Dispatches known from counter rows; they count only where there is no kernel trace.
    counted: Vec<Dispatch>,
    launches: Vec<Launch>,
    pub suspects: Vec<SuspectCall>,
    /// The first process id in each process's rows. A forked child's is its parent's on ROCm 7.
    row_pids: FxHashMap<u32, u32>,
    passes: BTreeMap<u32, PassOfRun>,
}

/// Appends `more`, with no copy if `all` is empty.
fn extend<T>(all: &mut Vec<T>, mut more: Vec<T>) {
    if all.is_empty() { *all = more } else { all.append(&mut more) }
}

impl Reading {
    pub fn process(&mut self, index: u32) -> &mut Process {
        let processes = &mut self.trace.processes;
        if processes.len() <= index as usize {
            processes.resize_with(index as usize + 1, Process::default);
        }
        &mut processes[index as usize]
    }

    fn locate(&mut self, index: u32, location: &Location) {
        let process = self.process(index);
        if !process.file.is_empty() {
            return;
        }
        process.file = location.shown.clone();
        process.pid = process.pid.or(location.pid());
        if let Some(pass) = location.pass() {
            self.passes.insert(index, pass);
        }
    }

    /// The process that a row with this `pid` belongs to. That is its file's process, `index`, unless
    /// the file's first row had another pid.
    pub fn saw_pid(&mut self, index: u32, pid: u32) -> u32 {
        if pid == 0 {
            return index;
        }
        let first_pid = *self.row_pids.entry(index).or_insert(pid);
        let own = if pid == first_pid { index } else { self.keys.index(&format!("{index} {pid}")) };
        self.process(own).pid.get_or_insert(pid);
        own
    }

    /// The process that a database's `guid` and a row's `pid` stand for.
    pub fn process_of(&mut self, guid: &[u8], pid: u32) -> u32 {
        let owner = self.keys.index(&String::from_utf8_lossy(guid).to_lowercase());
        self.saw_pid(owner, pid)
    }

    pub fn add_kernel_trace(&mut self, location: &Location, dispatches: Vec<Dispatch>) {
        for run in dispatches.chunk_by(|a, b| a.process == b.process) {
            self.locate(run[0].process, location);
            self.process(run[0].process).has_kernel_trace = true;
        }
        extend(&mut self.trace.dispatches, dispatches);
    }

    /// The highest correlation id among each process's dispatches. Counter rows may be of only a
    /// few dispatches, so a process that has nothing else has no known last one.
    pub fn last_correlations(&self) -> Vec<u64> {
        let mut last = vec![0; self.trace.processes.len()];
        for Dispatch { process, correlation, .. } in &self.trace.dispatches {
            last[*process as usize] = last[*process as usize].max(*correlation);
        }
        for counted in
            self.counted.iter().filter(|d| !self.trace.process(d.process).has_kernel_trace)
        {
            last[counted.process as usize] = u64::MAX;
        }
        last
    }

    pub fn add_counted(&mut self, location: &Location, dispatch: Dispatch) {
        self.locate(dispatch.process, location);
        self.counted.push(dispatch);
    }

    pub fn add_launches(&mut self, launches: Vec<Launch>) {
        for run in launches.chunk_by(|a, b| a.process == b.process) {
            self.saw_pid(run[0].process, run[0].pid);
            self.process(run[0].process).has_hip_trace = true;
        }
        extend(&mut self.launches, launches);
    }

    /// Adds a row of the marker trace, which also lists roctx calls that are not ranges.
    pub fn add_marker(&mut self, mut range: Range, domain: &str, pid: u32) {
        range.process = self.saw_pid(range.process, pid);
        let process = self.process(range.process);
        process.ranges_correlate |= domain.eq_ignore_ascii_case("MARKER_CORE_RANGE_API");
        match &*range.message {
            "roctxProfilerPause" => process.paused = true,
            "roctxProfilerResume" | "roctxGetThreadId" => {}
            _ if domain.eq_ignore_ascii_case("MARKER_NAME_API") => {}
            _ => self.trace.ranges.push(range),
        }
    }

    /// Notes that a process left a file, and whether that shows that the profiler saw its work.
    pub fn saw_file_of(&mut self, pid: Option<u32>, has_rows: bool) {
        let Some(pid) = pid else { return };
        self.trace.pids.insert(pid);
        if has_rows {
            self.trace.pids_with_rows.insert(pid);
        }
    }

    pub fn warn_of_rounding(&mut self, location: &Location) {
        let process = self.keys.index(&location.key());
        self.process(process).has_rounded_times = true;
        self.trace.warnings.push(Warning::RoundedTimes { file: location.shown.clone() });
    }

    pub fn finish(mut self) -> Trace {
        let mut counted = std::mem::take(&mut self.counted);
        counted.retain(|dispatch| !self.trace.process(dispatch.process).has_kernel_trace);
        counted.sort_by_key(|dispatch| (dispatch.process, dispatch.id));
        counted.dedup_by_key(|dispatch| (dispatch.process, dispatch.id));
        extend(&mut self.trace.dispatches, counted);
        self.join_launches();
        let suspects = std::mem::take(&mut self.suspects);
        self.trace.undispatched = launches::undispatched(suspects, &self.trace.dispatches);
        self.order();
        passes::fold(&mut self.trace, &self.passes);
        self.drop_copies();
        for process in &self.trace.processes {
            let Some(pid) = process.pid else { continue };
            self.trace.pids.insert(pid);
            if process.has_hip_trace || process.paused || !process.file.is_empty() {
                self.trace.pids_with_rows.insert(pid);
            }
        }
        let reversed = self.trace.dispatches.iter().filter(|d| d.end < d.start).count();
        if reversed > 0 {
            self.trace.warnings.push(Warning::ReversedTimes { dispatches: reversed });
        }
        self.trace
    }

    /// Gives each dispatch the time, thread and process of the HIP call that launched it.
    fn join_launches(&mut self) {
        let mut launches = std::mem::take(&mut self.launches);
        let key = |launch: &Launch| (launch.process, launch.correlation);
        launches.sort_unstable_by_key(key);
        let mut dispatches = std::mem::take(&mut self.trace.dispatches);
        let mut at = 0;
        let mut last = None;
        for dispatch in &mut dispatches {
            let wanted = (dispatch.process, dispatch.correlation);
            // Both lists are nearly in order, so the next call is usually the one.
            let follows = launches.get(at).is_some_and(|launch| key(launch) < wanted)
                && launches.get(at + 1).is_some_and(|launch| key(launch) == wanted);
            at = if follows { at + 1 } else { launches.partition_point(|l| key(l) < wanted) };
            let mut calls = launches[at..].iter().take_while(|launch| key(launch) == wanted);
            // A call from another thread is another process's, which wrote over this one's file.
            let Some(call) = calls.find(|call| [0, call.thread].contains(&dispatch.thread)) else {
                continue;
            };
            dispatch.launch = call.start;
            dispatch.thread = call.thread;
            // Most calls have the same process as the one before, which saves a look-up.
            let caller = (call.process, call.pid);
            dispatch.process = match last {
                Some((last_caller, process)) if last_caller == caller => process,
                _ => self.saw_pid(call.process, call.pid),
            };
            last = Some((caller, dispatch.process));
        }
        self.trace.dispatches = dispatches;
    }

    /// Sorts dispatches, and drops rows that are there twice.
    fn order(&mut self) {
        let dispatches = &mut self.trace.dispatches;
        dispatches.sort_unstable_by_key(|d| (d.process, d.id, d.start));
        dispatches.dedup_by(|a, b| {
            a.process == b.process && identity(a) == identity(b) && (a.id, a.start) != (0, 0)
        });
    }

    /// A forked child's files repeat its parent's records, and so does a second export of a run.
    fn drop_copies(&mut self) {
        let mut seen = FxHashSet::default();
        for range in &mut self.trace.ranges {
            let key = (range.start, range.end, range.correlation, range.message.clone());
            if !range.repeat && range.start != 0 {
                let is_new = seen.insert(key);
                range.repeat = !is_new;
            }
        }
        if self.trace.dispatching().len() < 2 {
            return;
        }
        let with_ranges: FxHashSet<_> = self.trace.ranges.iter().map(|r| r.process).collect();
        let all = &self.trace.dispatches;
        // The original is the parent's, or else the one with the most evidence beside it.
        let rank = |dispatch: &Dispatch| {
            let pid = self.trace.process(dispatch.process).pid.unwrap_or(u32::MAX);
            let bare = !with_ranges.contains(&dispatch.process);
            (pid != dispatch.thread, pid, bare, dispatch.launch == 0, dispatch.process)
        };
        let mut timed: Vec<_> = (0..all.len()).filter(|&at| all[at].start != 0).collect();
        timed.sort_by_key(|&at| identity(&all[at]));
        let mut keep = vec![true; all.len()];
        let mut moved = FxHashMap::default();
        for copies in timed.chunk_by(|&a, &b| identity(&all[a]) == identity(&all[b])) {
            let Some(&original) = copies.iter().min_by_key(|&&at| rank(&all[at])) else { continue };
            for &copy in copies.iter().filter(|&&at| all[at].process != all[original].process) {
                keep[copy] = false;
                moved.insert((all[copy].process, all[copy].id), all[original].process);
            }
        }
        let mut keep = keep.into_iter();
        self.trace.dispatches.retain(|_| keep.next().unwrap_or(true));
        for counter in &mut self.trace.counters {
            if let Some(&original) = moved.get(&(counter.process, counter.dispatch)) {
                counter.process = original;
            }
        }
        for (process, id) in moved.into_keys() {
            self.process(process).copied_ids.push(id);
        }
    }
}

/// Two rows that agree in all of these are copies of one dispatch.
fn identity(dispatch: &Dispatch) -> (u64, u64, u64, u32) {
    (dispatch.start, dispatch.end, dispatch.id, dispatch.thread)
}
