//! Programs with known truth, written out by filling in the layouts of real captures.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use serde_json::Value;

use super::{captures, repo, shared};

pub const REGION: &str = "probe_region";
const EPOCH: u64 = 2_862_716_582_457;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Csv64,
    Csv7,
    /// ROCm 7 with no HIP trace, where kernels carry their range's id.
    Csv7NoHip,
    Json64,
    Json7,
    Rocpd,
}

/// A HIP call, a range, or a kernel's run.
#[derive(Clone, Copy)]
pub struct Span {
    thread: u32,
    correlation: u64,
    start: u64,
    end: u64,
}

#[derive(Default)]
pub struct Process {
    pub pid: u32,
    calls: Vec<Span>,
    ranges: Vec<(Span, &'static str)>,
    /// Each with its dispatch id, and the id of the range that was open on its thread.
    kernels: Vec<(Span, u64, Option<u64>)>,
    /// Dispatch ids launched while the region was open on any thread, and on their own.
    pub inside: BTreeSet<u64>,
    pub inside_own: BTreeSet<u64>,
    clock: u64,
    gpu_clock: u64,
    ids: u64,
    open: Vec<(Span, &'static str)>,
}

impl Process {
    fn new(pid: u32) -> Self {
        Self { pid, clock: EPOCH + u64::from(pid), ..Self::default() }
    }

    pub fn dispatches(&self) -> usize {
        self.kernels.len()
    }

    fn begin(&mut self, thread: u32) -> Span {
        self.clock += 1000;
        self.ids += 1;
        Span { thread, correlation: self.ids, start: self.clock, end: self.clock }
    }

    fn call(&mut self, thread: u32) -> Span {
        let span = Span { end: self.clock + 1500, ..self.begin(thread) };
        self.calls.push(span);
        span
    }

    fn push(&mut self, thread: u32, message: &'static str) {
        let span = self.begin(thread);
        self.open.push((span, message));
    }

    fn pop(&mut self, thread: u32) {
        self.clock += 1000;
        if let Some(at) = self.open.iter().rposition(|range| range.0.thread == thread) {
            let (span, message) = self.open.remove(at);
            self.ranges.push((Span { end: self.clock, ..span }, message));
        }
    }

    /// One call that launches this many kernels, as a graph does. They queue behind earlier ones.
    fn launch(&mut self, thread: u32, kernels: usize, duration: u64) {
        let call = self.call(thread);
        for _ in 0..kernels {
            let id = self.kernels.len() as u64 + 1;
            let start = self.gpu_clock.max(call.end) + 10;
            self.gpu_clock = start + duration;
            let own = self
                .open
                .iter()
                .rfind(|range| range.0.thread == thread)
                .map(|range| range.0.correlation);
            self.kernels.push((Span { start, end: self.gpu_clock, ..call }, id, own));
            let open = || self.open.iter().filter(|range| range.1 == REGION);
            self.inside.extend(open().next().map(|_| id));
            self.inside_own.extend(open().find(|range| range.0.thread == thread).map(|_| id));
        }
    }

    /// Threads that open, nest and close ranges, leave marks, and launch kernels that run late.
    pub fn random(rng: &mut Rng, pid: u32) -> Self {
        let mut process = Self::new(pid);
        let threads = pid..pid + rng.u32(1..4);
        process.launch(pid, 1, 500);
        for _ in 0..rng.usize(5..60) {
            let thread = rng.u32(threads.clone());
            match rng.u8(..10) {
                0..2 => process.push(
                    thread,
                    rng.choice([REGION, REGION, "inner", "probe_region_2", "a, \"b\""]).unwrap(),
                ),
                2..5 => process.pop(thread),
                5 => {
                    let mark = process.begin(thread);
                    process.ranges.push((mark, REGION));
                }
                6 => process.launch(thread, rng.usize(0..5), 300),
                _ => process.launch(thread, 1, rng.u64(1..20_000)),
            }
        }
        while let Some(range) = process.open.last() {
            process.pop(range.0.thread);
        }
        process
    }

    /// `calls` HIP calls for each dispatch, and `ranges` ranges that contain half of the dispatches.
    pub fn steady(dispatches: usize, calls: usize, ranges: usize) -> Self {
        let mut process = Self::new(4242);
        let mut rng = Rng::with_seed(1);
        let period = dispatches / ranges;
        for index in 0..dispatches {
            match index % period {
                0 => process.push(4242, REGION),
                half if half == period / 2 => process.pop(4242),
                _ => {}
            }
            process.launch(4242, 1, rng.u64(500..5000));
            for _ in 1..calls {
                process.call(4242);
            }
        }
        process
    }

    pub fn shuffle(&mut self, rng: &mut Rng) {
        rng.shuffle(&mut self.calls);
        rng.shuffle(&mut self.ranges);
        rng.shuffle(&mut self.kernels);
    }

    pub fn write(&self, layout: Layout, folder: &Path) {
        fs::create_dir_all(folder).unwrap();
        let path = |name: &str| folder.join(format!("{}_{name}", self.pid));
        match layout {
            Layout::Csv64 => self.csv("rocm-6.4", true, path),
            Layout::Csv7 => self.csv("rocm-7.2", true, path),
            Layout::Csv7NoHip => self.csv("rocm-7.2", false, path),
            Layout::Json64 => {
                self.json(&shared("captures/profiler/6.4/matmul-hip"), &path("results.json"))
            }
            Layout::Json7 => self.json(&captures("emulated/hip-7.2/basic"), &path("results.json")),
            Layout::Rocpd => self.rocpd(&path("results.db")),
        }
    }

    fn csv(&self, line: &str, hip: bool, path: impl Fn(&str) -> PathBuf) {
        let real = |kind| {
            fs::read_to_string(find(&repo(&format!("probes/recorded/{line}/disjoint")), kind))
                .unwrap()
        };
        let create = |kind, text: &str| {
            let mut file = BufWriter::new(File::create(path(kind)).unwrap());
            writeln!(file, "{}", text.lines().next().unwrap()).map(|()| file).unwrap()
        };
        fs::write(path("agent_info.csv"), real("agent_info.csv")).unwrap();

        // A real row, in the pieces between the fields that are ours to fill.
        let text = real("kernel_trace.csv");
        let pieces = text.lines().skip(1).map(|row| {
            let name_start = row.match_indices(",\"").last().unwrap().0;
            let name_end = row.rfind('"').unwrap();
            let [kernel, _, _, start] = row[..name_start].rsplitn(4, ',').collect::<Vec<_>>()[..]
            else {
                panic!()
            };
            (
                start,
                format!("{kernel}{}", &row[name_start..=name_end]),
                row[name_end..].splitn(5, ',').last().unwrap(),
            )
        });
        // Of the seven, the ones that bring a row to the length that PyTorch's have on average.
        let pieces: Vec<_> = pieces.filter(|piece| piece.1.len() < 1000).collect();
        let mut file = create("kernel_trace.csv", &text);
        for &(Span { thread, correlation, start, end }, id, open) in &self.kernels {
            let (first, name, last) = &pieces[id as usize % pieces.len()];
            let correlation = if hip { correlation } else { open.unwrap_or(correlation) };
            writeln!(file, "{first},{thread},{id},{name},{correlation},{start},{end},{last}")
                .unwrap();
        }

        let calls =
            self.calls.iter().map(|&call| (call, "hipLaunchKernel")).filter(|_| hip).collect();
        for (kind, rows) in [("marker_api_trace.csv", &self.ranges), ("hip_api_trace.csv", &calls)]
        {
            let text = real(kind);
            let domain = text.lines().nth(1).unwrap().split(',').next().unwrap();
            let mut file = (!rows.is_empty()).then(|| create(kind, &text));
            for (Span { thread, correlation, start, end }, name) in rows {
                let file = file.as_mut().unwrap();
                writeln!(
                    file,
                    "{domain},\"{name}\",{},{thread},{correlation},{start},{end}",
                    self.pid
                )
                .unwrap();
            }
        }
    }

    fn json(&self, capture: &Path, path: &Path) {
        let real = find(capture, "results.json");
        let text = super::sh(path.parent().unwrap(), &format!("gzip -dcf '{}'", real.display()));
        let mut root: Value = serde_json::from_str(&text).unwrap();
        let tool = &mut root["rocprofiler-sdk-tool"][0];
        tool["metadata"]["pid"] = self.pid.into();
        let messages = self
            .ranges
            .iter()
            .map(|(span, text)| serde_json::json!({ "key": span.correlation, "value": text }));
        tool["strings"]["marker_api"] = messages.collect();
        // Each list is streamed in where its name is left.
        let lists = ["kernel_dispatch", "hip_api", "marker_api"];
        let records = lists.map(|list| {
            std::mem::replace(&mut tool["buffer_records"][list], format!("@{list}@").into())[0]
                .clone()
        });
        let rows: [Vec<_>; 3] = [
            self.kernels.iter().map(|kernel| (kernel.0, kernel.1)).collect(),
            self.calls.iter().map(|&call| (call, 0)).collect(),
            self.ranges.iter().map(|range| (range.0, 0)).collect(),
        ];
        let mut file = BufWriter::new(File::create(path).unwrap());
        let text = root.to_string();
        let mut rest = text.as_str();
        for ((list, mut record), rows) in lists.iter().zip(records).zip(rows) {
            let (before, after) = rest.split_once(&format!("\"@{list}@\"")).unwrap();
            write!(file, "{before}[").unwrap();
            for (index, (span, id)) in rows.into_iter().enumerate() {
                record["thread_id"] = span.thread.into();
                record["correlation_id"]["internal"] = span.correlation.into();
                record["start_timestamp"] = span.start.into();
                record["end_timestamp"] = span.end.into();
                record
                    .get_mut("dispatch_info")
                    .into_iter()
                    .for_each(|info| info["dispatch_id"] = id.into());
                write!(file, "{}{record}", if index == 0 { "" } else { "," }).unwrap();
            }
            write!(file, "]").unwrap();
            rest = after;
        }
        write!(file, "{rest}").unwrap();
    }

    fn rocpd(&self, path: &Path) {
        const GUID: &str = "00000035-f9f1-79f1-ad0a-f3aa0f826202";
        let mut real = Vec::new();
        let packed = File::open(find(&captures("emulated/hip-7.2/basic"), "results.db")).unwrap();
        std::io::copy(&mut flate2::read::GzDecoder::new(packed), &mut real).unwrap();
        // Each process has a GUID of its own, and of the same length.
        let guid = format!("{:08x}{}", self.pid, &GUID[8..]);
        fs::write(
            path,
            regex::bytes::Regex::new(GUID).unwrap().replace_all(&real, guid.as_bytes()),
        )
        .unwrap();
        let database = rusqlite::Connection::open(path).unwrap();
        let [event, region, kernel, thread, process] =
            ["event", "region", "kernel_dispatch", "info_thread", "info_process"]
                .map(|table| format!("rocpd_{table}_{}", GUID.replace('-', "_")));
        let start = format!(
            "PRAGMA foreign_keys = 0; BEGIN; DELETE FROM {event}; DELETE FROM {region}; DELETE FROM {kernel}"
        );
        database
            .execute_batch(&format!("{start}; UPDATE {process} SET pid = {}", self.pid))
            .unwrap();
        let insert = |sql: String| database.prepare(&sql).unwrap();
        let string = |text| format!("(SELECT id FROM rocpd_string WHERE string = {text})");
        let mut threads = insert(format!(
            "INSERT OR IGNORE INTO {thread} (id, nid, pid, tid) VALUES (?1, 0, 3109, ?1)"
        ));
        let mut events = insert(format!(
            "INSERT INTO {event} (category_id, stack_id, correlation_id, extdata) VALUES ({}, ?2, 0, ?3)",
            string("?1")
        ));
        let mut regions = insert(format!(
            "INSERT INTO {region} (nid, pid, tid, start, end, name_id, event_id) VALUES (0, 3109, ?1, ?2, ?3, {}, last_insert_rowid())",
            string("?4")
        ));
        let mut kernels = insert(format!(
            "INSERT INTO {kernel} (nid, pid, tid, start, end, dispatch_id, event_id, agent_id, kernel_id, queue_id, stream_id,
                workgroup_size_x, workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, grid_size_z, region_name_id)
            VALUES (0, 3109, ?1, ?2, ?3, ?4, last_insert_rowid(), 1, 18, 2, 0, 256, 1, 1, 622592, 1, 1, 1)"
        ));
        let mut add = |span: &Span, category: &str, extdata: String| {
            threads.execute([span.thread]).unwrap();
            events.execute((category, span.correlation as i64, extdata)).unwrap();
            (span.thread, span.start as i64, span.end as i64)
        };
        for call in &self.calls {
            let (thread, start, end) = add(call, "HIP_RUNTIME_API_EXT", "{}".into());
            regions.execute((thread, start, end, "hipLaunchKernel")).unwrap();
        }
        // Marks go to another table, which no reader needs.
        for (span, message) in self.ranges.iter().filter(|range| range.0.start < range.0.end) {
            let (thread, start, end) = add(
                span,
                "MARKER_CORE_RANGE_API",
                serde_json::json!({ "message": message }).to_string(),
            );
            regions.execute((thread, start, end, "roctxThreadRangeA")).unwrap();
        }
        for (span, id, _) in &self.kernels {
            let (thread, start, end) = add(span, "KERNEL_DISPATCH", "{}".into());
            kernels.execute((thread, start, end, *id as i64)).unwrap();
        }
        database.execute_batch("COMMIT").unwrap();
    }
}

/// The first file in `folder` whose name contains `kind`.
pub fn find(folder: &Path, kind: &str) -> PathBuf {
    let files = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    files
        .into_iter()
        .find(|path| path.file_name().unwrap().to_string_lossy().contains(kind))
        .expect(kind)
}
