//! rocprofv3's JSON, streamed: only dispatches, their launches and ranges are kept.

use std::fmt;
use std::io::{self, BufReader, Read};
use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::assemble::{Launch, Reading, Wanted};
use super::discover::Place;
use super::error::{DAMAGED, TraceError};
use super::input::{self, Input, MAX_TEXT, Meter};
use super::model::{Counter, Dispatch, Interner, Kernel, Range, Shape, registers};

const MAX_NESTING: usize = 64;

#[derive(Deserialize)]
struct Root {
    #[serde(rename = "rocprofiler-sdk-tool")]
    tools: Vec<Tool>,
}

#[derive(Deserialize)]
struct Tool {
    metadata: Metadata,
    agents: Vec<Named>,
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

#[derive(Deserialize)]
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

#[derive(Deserialize)]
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
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "kernel_dispatch" => {
                    self.dispatches = map.next_value()?;
                    let ids = self.dispatches.iter().map(|d| (0, d.correlation_id.internal));
                    wanted = Some(Wanted::new(self.dispatches.len(), ids));
                }
                "marker_api" => self.markers = map.next_value()?,
                "hip_api" => map.next_value_seed(HipCalls(&mut self, wanted.as_ref()))?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        wanted.map(|_| self).ok_or_else(|| de::Error::missing_field("kernel_dispatch"))
    }
}

/// rocprofv3 writes dispatches first. If a tool has reordered the keys, every call is kept.
struct HipCalls<'a>(&'a mut Buffers, Option<&'a Wanted>);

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
            self.0.has_hip_trace = true;
            let (correlation, start) = (call.correlation_id.internal, call.start_timestamp);
            if self.1.is_none_or(|wanted| wanted.has(0, correlation)) {
                let thread = call.thread_id;
                self.0.launches.push(Launch { correlation, start, thread, process: 0, pid: 0 });
            }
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
                    return Err(io::Error::other(format!(
                        "nesting is over the limit of {MAX_NESTING}"
                    )));
                }
                (None, b'[' | b'{') => self.depth += 1,
                (None, b']' | b'}') => self.depth = self.depth.saturating_sub(1),
                (None, _) => {}
            }
        }
        match self.string.is_some_and(|length| length > MAX_TEXT) {
            true => {
                Err(io::Error::other(format!("a string is over the limit of {MAX_TEXT} bytes")))
            }
            false => Ok(count),
        }
    }
}

pub fn read(
    path: &Path,
    place: &Place,
    meter: &Meter,
    reading: &mut Reading,
) -> Result<(), TraceError> {
    let input =
        Limited { input: input::text(path, meter)?, depth: 0, string: None, escaped: false };
    let fail = |problem: String| TraceError::new(path, format!("{problem}: {DAMAGED}"));
    let root: Root = serde_json::from_reader(BufReader::with_capacity(64 << 10, input))
        .map_err(|error| fail(crate::text::clip(&error.to_string(), 400)))?;
    for (index, tool) in root.tools.into_iter().enumerate() {
        let process = reading.owners.index(&format!("{} json {index}", place.key()));
        add(tool, process, place, reading).map_err(fail)?;
    }
    Ok(())
}

fn add(tool: Tool, process: u32, place: &Place, reading: &mut Reading) -> Result<(), String> {
    let mut interner = Interner::default();
    let mut names = |list: &[Named]| -> FxHashMap<_, _> {
        list.iter().map(|item| (item.id.handle, interner.string(item.name.as_bytes()))).collect()
    };
    let (agents, counters) = (names(&tool.agents), names(&tool.counters));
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
        let arch = agents.get(&info.agent_id.handle).cloned();
        Ok(Dispatch {
            kernel: interner.kernel(Kernel { name: name.clone(), id: info.kernel_id, arch, shape }),
            id: info.dispatch_id,
            correlation: record.correlation_id.internal,
            start: record.start_timestamp,
            end: record.end_timestamp,
            launch: 0,
            process,
            thread: record.thread_id,
        })
    };

    let Buffers { dispatches, markers, mut launches, has_hip_trace } = tool.buffer_records;
    reading.add_kernel_trace(
        place,
        dispatches.into_iter().map(&mut dispatch).collect::<Result<_, _>>()?,
    );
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
        reading.add_counted(place, counted);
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
