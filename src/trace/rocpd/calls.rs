//! Sorts rocpd's regions into HIP calls and roctx ranges. `tables` or `views` passes each row in,
//! and only the calls that concern a dispatch are added to the trace.

use std::sync::Arc;

use super::database::Fallible;
use crate::trace::assemble::{Launch, Reading, Wanted};
use crate::trace::location::Location;
use crate::trace::model::{CallKind, Dispatch, Interner, Range, SuspectCall};

pub struct Call<'a> {
    pub category: &'a [u8],
    pub name: &'a [u8],
    pub process: u32,
    pub thread: u32,
    pub correlation: u64,
    pub start: u64,
}

pub struct Calls {
    wanted: Wanted,
    last_correlations: Vec<u64>,
    file: Arc<str>,
    launches: Vec<Launch>,
    interner: Interner,
}

impl Calls {
    /// Adds a file's dispatches to `reading`. They decide which of the file's calls are kept.
    pub fn after(dispatches: Vec<Dispatch>, location: &Location, reading: &mut Reading) -> Self {
        let wanted =
            Wanted::new(dispatches.len(), dispatches.iter().map(|d| (d.process, d.correlation)));
        reading.add_kernel_trace(location, dispatches);
        Self {
            wanted,
            last_correlations: reading.last_correlations(),
            file: location.shown.as_str().into(),
            launches: Vec::new(),
            interner: Interner::default(),
        }
    }

    /// `rest` gives the call's end and its `extdata`, which only a range needs.
    pub fn add(
        &mut self,
        call: Call,
        rest: impl FnOnce() -> Fallible<(u64, Vec<u8>)>,
        reading: &mut Reading,
    ) -> Fallible<()> {
        let Call { category, name, process, thread, correlation, start } = call;
        if category.starts_with(b"HIP") {
            reading.process(process).has_hip_trace = true;
            let is_late =
                correlation > self.last_correlations.get(process as usize).copied().unwrap_or(0);
            if let Some(kind) = CallKind::of(name)
                && (is_late || kind == CallKind::GraphLaunch)
            {
                let file = self.file.clone();
                reading.suspects.push(SuspectCall {
                    kind,
                    file,
                    process,
                    correlation,
                    start,
                    is_late,
                });
            }
            if self.wanted.has(process, correlation) {
                self.launches.push(Launch { correlation, start, process, thread, pid: 0 });
            }
        } else if category.starts_with(b"MARKER") {
            let (end, extdata) = rest()?;
            let message = message(&extdata)?;
            let message =
                self.interner.string(message.as_ref().map_or(name, |text| text.as_bytes()));
            let range =
                Range { message, correlation, start, end, process, thread, ..Range::default() };
            reading.add_marker(range, &String::from_utf8_lossy(category), 0);
        }
        Ok(())
    }

    pub fn finish(self, reading: &mut Reading) {
        reading.add_launches(self.launches);
    }
}

/// A range's message. ROCm 7's profiler doubles its apostrophes for SQL, and they stay doubled.
fn message(extdata: &[u8]) -> Fallible<Option<String>> {
    #[derive(serde::Deserialize)]
    struct Extra {
        message: Option<String>,
    }
    if extdata.is_empty() {
        return Ok(None);
    }
    let extra: Extra = serde_json::from_slice(extdata)?;
    Ok(extra.message.map(|message| message.replace("''", "'")))
}
