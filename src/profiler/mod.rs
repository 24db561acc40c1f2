//! Builds the rocprofv3 command line for a probe's `Profile`, and reads a rocprofv3's `--help` to
//! see what it supports. The back ends run that command. `log` recognises what it prints.

mod format;
pub mod log;
mod pattern;

use std::collections::BTreeSet;
use std::sync::LazyLock;

pub use format::is_offered;
pub use pattern::portable_pattern;
use regex::Regex;

use crate::suite::{Profile, TraceFormat};

/// Newer releases write their files after the detach, unless they are given this.
const SYNC_OUTPUT: &str = "--attach-sync-output";

/// Every whole flag in a help text: `--nodes` is not found in `--list-nodes`.
pub fn flags_in(help: &str) -> BTreeSet<&str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\w-]+").unwrap());
    let is_flag = |word: &&str| word.starts_with('-') && word.contains(char::is_alphabetic);
    WORD.find_iter(help).map(|word| word.as_str()).filter(is_flag).collect()
}

/// One way to run one rocprofv3.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    pub profile: Profile,
    /// `None` leaves it to the profiler.
    format: Option<TraceFormat>,
    /// rocpd is written beside that format.
    also_rocpd: bool,
    sync_output: bool,
}

impl Invocation {
    /// `help` is what that rocprofv3 prints for `--help`. If it is empty, the defaults are used.
    pub fn new(profile: &Profile, help: &str) -> Self {
        let sync_output = profile.attach.is_some() && flags_in(help).contains(SYNC_OUTPUT);
        Self {
            profile: profile.clone(),
            format: Some(format::choose(profile.format, help)),
            also_rocpd: false,
            sync_output,
        }
    }

    pub fn with_rocpd_too(self) -> Self {
        Self { also_rocpd: self.format != Some(TraceFormat::Rocpd), ..self }
    }

    /// The first flag that this needs beyond the portable ones and `help` does not list.
    pub fn missing_flag(&self, help: &str) -> Option<String> {
        if let Some(format) =
            self.format.filter(|&format| format::is_offered(format, help) == Some(false))
        {
            return Some(format!("--output-format {format}"));
        }
        let portable =
            Self::new(&Profile { hip_trace: true, ..Profile::default() }, "").command("");
        let mut needed = Vec::new();
        if self.profile.attach.is_some() {
            needed.push("--attach".to_owned());
        }
        needed.extend(self.command(""));
        let flags = needed.iter().filter(|word| word.starts_with('-') && !portable.contains(word));
        let mut flags = flags.map(|flag| flag.split('=').next().unwrap_or(flag));
        let listed = flags_in(help);
        flags.find(|flag| !listed.contains(flag)).map(str::to_owned)
    }

    /// The input file for several passes of counters. JSON, since YAML would need PyYAML.
    pub fn passes_file(&self) -> Option<String> {
        let passes = self.profile.counters.as_ref()?.pmc.each();
        if passes.len() <= 1 {
            return None;
        }
        let jobs: Vec<_> = passes.iter().map(|pmc| serde_json::json!({ "pmc": pmc })).collect();
        Some(serde_json::json!({ "jobs": jobs }).to_string())
    }

    /// The command, up to the `--` or `--attach` that names the workload. It writes to `out/trace`.
    pub fn command(&self, out: &str) -> Vec<String> {
        let profile = &self.profile;
        let mut words = Vec::new();
        let mut add = |more: &[&str]| words.extend(more.iter().map(|&word| word.to_owned()));
        add(&["rocprofv3", "--kernel-trace", "--marker-trace"]);
        if profile.hip_trace {
            add(&["--hip-runtime-trace"]);
        }
        match profile.counters.as_ref().map(|counters| counters.pmc.each()) {
            Some([names]) => {
                add(&["--pmc"]);
                names.iter().for_each(|name| add(&[name]));
            }
            Some(_) => add(&["-i", &passes_path(out)]),
            None => {}
        }
        if let Some(trace) = &profile.thread_trace {
            add(&["--att"]);
            if let Some(mode) = trace.resource_mode {
                add(&["--att-resource-mode", &mode.to_string()]);
            }
            if let Some(path) = &trace.library_path {
                add(&["--att-library-path", path]);
            }
        }
        let (kernels, iterations) = profile.filter();
        match kernels.map(|kernels| portable_pattern(kernels).unwrap_or(kernels.to_string())) {
            Some(regex) if regex.starts_with('-') => {
                add(&[&format!("--kernel-include-regex={regex}")])
            }
            Some(regex) => add(&["--kernel-include-regex", &regex]),
            None => {}
        }
        if let Some(launches) = iterations {
            add(&["--kernel-iteration-range", &launches.to_string()]);
        }
        if let Some(attach) = profile.attach {
            add(&["--attach-duration-msec", &attach.duration.0.as_millis().to_string()]);
        }
        if self.sync_output {
            add(&[SYNC_OUTPUT]);
        }
        if let Some(format) = self.format {
            add(&["--output-format", &format.to_string()]);
        }
        if self.also_rocpd {
            add(&[&TraceFormat::Rocpd.to_string()]);
        }
        // With no -o each process writes its own files; with one, the last overwrites the rest.
        add(&["-d", &format!("{out}/trace")]);
        words
    }
}

pub fn passes_path(out: &str) -> String {
    format!("{out}/../passes.json")
}

/// The SDK's version, from what `rocprofv3 --version` prints on ROCm 7.
pub fn version(output: &str) -> Option<String> {
    output.lines().find_map(|line| Some(line.trim().strip_prefix("version:")?.trim().to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plain_command_line_is_the_portable_one() {
        let profile = Profile { hip_trace: true, ..Profile::default() };
        assert_eq!(
            Invocation::new(&profile, "").command("/o").join(" "),
            "rocprofv3 --kernel-trace --marker-trace --hip-runtime-trace --output-format csv -d /o/trace"
        );
    }

    #[test]
    fn flags_match_whole() {
        let found = flags_in("usage: x [-p PATH] --list-nodes, --path=DIR -- a-b -1");
        assert_eq!(found, BTreeSet::from(["-p", "--list-nodes", "--path"]));
    }
}
