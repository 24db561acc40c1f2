//! Reads rocprofv3's JSON format, and gives its rows to `assemble`. The file can be huge, so it is
//! streamed, and a HIP call is kept only if it concerns a dispatch.

use std::fmt;
use std::io::{self, BufReader, Read};
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::assemble::{Launch, Reading};
use super::error::{DAMAGED, TraceError, TraceErrorKind};
use super::input::{self, Input, MAX_TEXT, Meter};
use super::location::Location;
use super::model::{
    Agent, CallKind, Counter, Dispatch, Interner, Kernel, Range, Shape, SuspectCall, registers,
};

const MAX_NESTING: usize = 64;

#[derive(Deserialize)]
struct Root {
    #[serde(rename = "rocprofiler-sdk-tool")]
    tools: Vec<Tool>,
}

#[derive(Deserialize)]
struct Tool {
    metadata: Metadata,
    agents: Vec<AgentInfo>,
    #[serde(default)]
    counters: Vec<Named>,
    strings: Strings,
    kernel_symbols: Vec<Symbol>,
    #[serde(default)]
    callback_records: Callbacks,
    buffer_records: Buffers,
}

#[derive(Deserialize)]
struct Metadata {
    pid: u32,
}

#[derive(Deserialize)]
struct Handle {
    handle: u64,
}

#[derive(Deserialize)]
struct Named {
    id: Handle,
    name: String,
}

#[derive(Deserialize)]
struct AgentInfo {
    id: Handle,
    name: String,
    logical_node_id: u64,
}

#[derive(Deserialize)]
struct Strings {
    buffer_records: Vec<KindNames>,
    marker_api: Vec<Message>,
}

#[derive(Deserialize)]
struct KindNames {
    kind: String,
    operations: Vec<String>,
}

#[derive(Deserialize)]
struct Message {
    key: u64,
    value: String,
}

#[derive(Deserialize)]
struct Symbol {
    kernel_id: u64,
    formatted_kernel_name: String,
    arch_vgpr_count: Option<u64>,
    accum_vgpr_count: Option<u64>,
    sgpr_count: Option<u64>,
}

#[derive(Clone, Deserialize)]
struct Correlation {
    internal: u64,
}

#[derive(Deserialize)]
struct Axes {
    x: u32,
    y: u32,
    z: u32,
}

#[derive(Deserialize)]
struct Info {
    agent_id: Handle,
    kernel_id: u64,
    dispatch_id: u64,
    private_segment_size: u32,
    group_segment_size: u32,
    workgroup_size: Axes,
    grid_size: Axes,
}

#[derive(Deserialize)]
struct Record {
    #[serde(default)]
    thread_id: u32,
    correlation_id: Correlation,
    #[serde(default)]
    start_timestamp: u64,
    #[serde(default)]
    end_timestamp: u64,
    dispatch_info: Info,
}

#[derive(Clone, Deserialize)]
struct Call {
    kind: usize,
    operation: usize,
    thread_id: u32,
    correlation_id: Correlation,
    start_timestamp: u64,
    end_timestamp: u64,
}

#[derive(Default, Deserialize)]
struct Callbacks {
    #[serde(default)]
    counter_collection: Vec<Collection>,
}

#[derive(Deserialize)]
struct Collection {
    #[serde(default)]
    thread_id: u32,
    dispatch_data: Record,
    records: Vec<Value>,
}

#[derive(Deserialize)]
struct Value {
    counter_id: Handle,
    value: f64,
}

#[derive(Default)]
struct Buffers {
    dispatches: Vec<Record>,
    markers: Vec<Call>,
    launches: Vec<Launch>,
    /// For each function, the first and the last of its calls that dispatched nothing. Which of
    /// the functions are launches is known only once the whole file is read.
    idle_calls: FxHashMap<(usize, usize), [Call; 2]>,
    has_hip_trace: bool,
}

impl<'de> Deserialize<'de> for Buffers {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Buffers {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("buffer_records")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut wanted = None;
        let mut early_calls = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            match (key.as_str(), &wanted) {
                ("kernel_dispatch", _) => {
                    self.dispatches = map.next_value()?;
                    wanted =
                        Some(self.dispatches.iter().map(|d| d.correlation_id.internal).collect());
                }
                ("marker_api", _) => self.markers = map.next_value()?,
                ("hip_api", Some(wanted)) => {
                    map.next_value_seed(HipCalls { buffers: &mut self, wanted })?
                }
                // rocprofv3 writes dispatches first, but a tool may have reordered the keys.
                ("hip_api", None) => early_calls = map.next_value()?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        let wanted = wanted.ok_or_else(|| de::Error::missing_field("kernel_dispatch"))?;
        for call in early_calls {
            self.add_call(call, &wanted);
        }
        Ok(self)
    }
}

impl Buffers {
    /// `wanted` holds the correlation ids of the dispatches.
    fn add_call(&mut self, call: Call, wanted: &FxHashSet<u64>) {
        self.has_hip_trace = true;
        let correlation = call.correlation_id.internal;
        let start = call.start_timestamp;
        if wanted.contains(&correlation) {
            let thread = call.thread_id;
            self.launches.push(Launch { correlation, start, thread, process: 0, pid: 0 });
            return;
        }
        let function = self.idle_calls.entry((call.kind, call.operation));
        let [_, last] = function.or_insert_with(|| [call.clone(), call.clone()]);
        if last.correlation_id.internal < correlation {
            *last = call;
        }
    }
}

/// Reads the list of HIP calls one at a time, since a trace can have millions.
struct HipCalls<'a> {
    buffers: &'a mut Buffers,
    wanted: &'a FxHashSet<u64>,
}

impl<'de> DeserializeSeed<'de> for HipCalls<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for HipCalls<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of HIP calls")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut calls: A) -> Result<(), A::Error> {
        while let Some(call) = calls.next_element::<Call>()? {
            self.buffers.add_call(call, self.wanted);
        }
        Ok(())
    }
}

/// Enforces the limits on nesting and string length, which serde_json does not on skipped values.
struct Limited {
    input: Input,
    depth: usize,
    /// The length so far of the string that is open.
    string: Option<usize>,
    escaped: bool,
}

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        for &byte in &buffer[..count] {
            match (&mut self.string, byte) {
                (Some(_), b'"') if !self.escaped => self.string = None,
                (Some(length), _) => {
                    *length += 1;
                    self.escaped = byte == b'\\' && !self.escaped;
                }
                (None, b'"') => self.string = Some(0),
                (None, b'[' | b'{') if self.depth == MAX_NESTING => {
                    let problem = format!("nesting is over the limit of {MAX_NESTING}");
                    return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
                }
                (None, b'[' | b'{') => self.depth += 1,
                (None, b']' | b'}') => self.depth = self.depth.saturating_sub(1),
                (None, _) => {}
            }
        }
        if self.string.is_some_and(|length| length > MAX_TEXT) {
            let problem = format!("a string is over the limit of {MAX_TEXT} bytes");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
        }
        Ok(count)
    }
}

pub fn read(
    path: &Path,
    location: &Location,
    meter: &Meter,
    reading: &mut Reading,
) -> Result<(), TraceError> {
    let input =
        Limited { input: input::text(path, meter)?, depth: 0, string: None, escaped: false };
    let unreadable = |error: serde_json::Error| {
        let kind = error.io_error_kind().map_or(TraceErrorKind::Damaged, TraceErrorKind::of_io);
        let problem = crate::text::clip(&error.to_string(), 400);
        TraceError::new(kind, path, format!("{problem}: {DAMAGED}"))
    };
    let reader = BufReader::with_capacity(64 << 10, input);
    let root: Root = serde_json::from_reader(reader).map_err(unreadable)?;
    for (index, tool) in root.tools.into_iter().enumerate() {
        let process = reading.keys.index(&format!("{} json {index}", location.key()));
        add(tool, process, location, reading)
            .map_err(|problem| TraceError::damaged(path, problem))?;
    }
    Ok(())
}

fn add(tool: Tool, process: u32, location: &Location, reading: &mut Reading) -> Result<(), String> {
    let mut interner = Interner::default();
    let mut text = |text: &str| interner.string(text.as_bytes());
    let agents: FxHashMap<_, _> = (tool.agents.iter())
        .map(|it| (it.id.handle, Agent { node: it.logical_node_id, arch: text(&it.name) }))
        .collect();
    let counters: FxHashMap<_, _> =
        tool.counters.iter().map(|it| (it.id.handle, text(&it.name))).collect();
    let symbols: FxHashMap<_, _> = (tool.kernel_symbols.iter())
        .map(|s| (s.kernel_id, (s, interner.string(s.formatted_kernel_name.as_bytes()))))
        .collect();
    let mut dispatch = |record: Record| -> Result<Dispatch, String> {
        let info = record.dispatch_info;
        let (symbol, name) = symbols.get(&info.kernel_id).ok_or_else(|| {
            format!(
                "kernel_symbols lacks kernel {} of dispatch {}",
                info.kernel_id, info.dispatch_id
            )
        })?;
        let axes = |axes: Axes| Some([axes.x, axes.y, axes.z].map(u64::from));
        let shape = Shape {
            items: axes(info.grid_size),
            workgroup: axes(info.workgroup_size),
            vgpr: registers(symbol.arch_vgpr_count),
            accum_vgpr: registers(symbol.accum_vgpr_count),
            sgpr: registers(symbol.sgpr_count),
            lds: Some(info.group_segment_size),
            scratch: Some(info.private_segment_size),
        };
        let gpu = agents.get(&info.agent_id.handle).cloned();
        Ok(Dispatch {
            kernel: interner.kernel(Kernel { name: name.clone(), id: info.kernel_id, gpu, shape }),
            id: info.dispatch_id,
            correlation: record.correlation_id.internal,
            start: record.start_timestamp,
            end: record.end_timestamp,
            launch: 0,
            process,
            thread: record.thread_id,
        })
    };

    let Buffers { dispatches, markers, mut launches, idle_calls, has_hip_trace } =
        tool.buffer_records;
    let dispatches = dispatches.into_iter().map(&mut dispatch).collect::<Result<_, _>>()?;
    reading.add_kernel_trace(location, dispatches);
    reading.saw_pid(process, tool.metadata.pid);
    reading.process(process).has_hip_trace = has_hip_trace;
    launches.iter_mut().for_each(|launch| launch.process = process);
    reading.add_launches(launches);

    for collection in tool.callback_records.counter_collection {
        let counted =
            Dispatch { thread: collection.thread_id, ..dispatch(collection.dispatch_data)? };
        // A counter has a record for each hardware instance; CSV holds their sum.
        let mut sums = std::collections::BTreeMap::new();
        for Value { counter_id: Handle { handle }, value } in collection.records {
            let name =
                counters.get(&handle).ok_or_else(|| format!("counters lacks id {handle}"))?;
            *sums.entry(name.clone()).or_insert(0.0) += value;
        }
        let rows = sums.into_iter().map(|(name, value)| Counter {
            name,
            value,
            dispatch: counted.id,
            process,
        });
        reading.trace.counters.extend(rows);
        reading.add_counted(location, counted);
    }

    let last = reading.last_correlations()[process as usize];
    let mut idle_calls: Vec<_> = idle_calls.into_values().flatten().collect();
    idle_calls.dedup_by_key(|call| call.correlation_id.internal);
    for call in idle_calls {
        let names = tool.strings.buffer_records.get(call.kind);
        let Some(function) = names.and_then(|names| names.operations.get(call.operation)) else {
            continue;
        };
        let Some(kind) = CallKind::of(function.as_bytes()) else { continue };
        let correlation = call.correlation_id.internal;
        reading.suspects.push(SuspectCall {
            kind,
            file: location.shown.as_str().into(),
            process,
            correlation,
            start: call.start_timestamp,
            is_late: correlation > last,
        });
    }

    let messages: FxHashMap<_, _> =
        tool.strings.marker_api.iter().map(|m| (m.key, &m.value)).collect();
    for call in markers {
        let kind = tool.strings.buffer_records.get(call.kind);
        let kind =
            kind.ok_or_else(|| format!("strings.buffer_records lacks kind {}", call.kind))?;
        let correlation = call.correlation_id.internal;
        let message = messages.get(&correlation).copied().or(kind.operations.get(call.operation));
        let range = Range {
            message: interner.string(message.map_or(&[], |message| message.as_bytes())),
            correlation,
            start: call.start_timestamp,
            end: call.end_timestamp,
            process,
            thread: call.thread_id,
            ..Range::default()
        };
        reading.add_marker(range, &kind.kind, 0);
    }
    Ok(())
}
