//! Reads the log that HIP itself writes for each process. `flaws` uses these logs to tell which
//! processes should have left a trace.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// The folder beside a trace in which HIP writes `hip_PID` for each process that loads it.
pub const HIP_LOGS: &str = "hip-log";
const MAX_LINE: u64 = 16 << 10;

/// The process that wrote this file, if it is one of HIP's logs.
pub fn hip_log_pid(file: &Path) -> Option<u32> {
    if !file.parent()?.ends_with(HIP_LOGS) {
        return None;
    }
    let name = file.file_name()?.to_str()?;
    name.strip_prefix("hip_")?.parse().ok()
}

/// What one process's log shows.
#[derive(Clone, Debug, Default)]
pub struct HipLog {
    pub is_empty: bool,
    /// One for each time that HIP started. A second one follows an `exec`. There is none if the
    /// process lowered `AMD_LOG_LEVEL`.
    pub starts: Vec<HipStart>,
    /// The HIP library of each start. HIP 6 does not say.
    pub libraries: Vec<HipLibrary>,
}

/// A `libamdhip64`. It may not be that of the target's ROCm, since a wheel can bring its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HipLibrary {
    /// The library's path.
    pub path: String,
    /// HIP's version, which from ROCm 10 on is not that of ROCm.
    pub version: Option<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct HipStart {
    /// It loaded GPU code. HIP 6 does that as it starts, and HIP 7 when a kernel is first needed.
    pub loaded_code: bool,
    /// It made a hardware queue, without which it can submit no work.
    pub made_queue: bool,
}

impl HipLog {
    pub fn read(path: &Path) -> Self {
        let is_empty = path.metadata().is_ok_and(|file| file.len() == 0);
        let mut log = Self { is_empty, ..Self::default() };
        let Ok(mut reader) = File::open(path).map(BufReader::new) else { return log };
        let mut bytes = Vec::new();
        let mut version = None;
        while let Ok(1..) = reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes) {
            let line = String::from_utf8_lossy(&bytes);
            if line.contains("Enumerated GPU agents") {
                log.starts.push(HipStart::default());
            } else if let Some((_, rest)) = line.split_once("HIP Version: ") {
                version = rest.split(',').next().map(|it| it.trim().trim_end_matches('.').into());
            } else if let Some((_, path)) = line.split_once("HIP Library Path: ") {
                log.libraries
                    .push(HipLibrary { path: path.trim().into(), version: version.take() });
            } else if let Some(start) = log.starts.last_mut() {
                start.loaded_code |= line.contains("code object");
                start.made_queue |= line.contains("Created SWq=");
            }
            bytes.clear();
        }
        log
    }

    pub fn shows_a_queue(&self) -> bool {
        self.starts.iter().any(|start| start.made_queue)
    }

    pub fn shows_loaded_code(&self) -> bool {
        self.starts.iter().any(|start| start.loaded_code)
    }
}
