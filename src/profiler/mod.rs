//! What a given rocprofv3 supports, and its command line.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::suite::{Iterations, Pattern, Profile, ResourceMode};

/// Every whole flag in a help text: `--nodes` is not found in `--list-nodes`.
pub fn flags_in(help: &str) -> BTreeSet<&str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\w-]+").unwrap());
    let is_flag = |word: &&str| word.starts_with('-') && word.contains(char::is_alphabetic);
    WORD.find_iter(help).map(|word| word.as_str()).filter(is_flag).collect()
}

/// The first flag that `profile` needs beyond the portable ones and `help` does not list.
pub fn missing_flag(profile: &Profile, help: &str) -> Option<String> {
    let portable = arguments(&Profile { hip_trace: true, ..Profile::default() }, "");
    let mut needed = arguments(profile, "");
    needed.extend(profile.attach.map(|_| "--attach".into()));
    needed.sort_by_key(|flag| flag != "--attach");
    let listed = flags_in(help);
    let flags = needed.iter().filter(|word| word.starts_with('-') && !portable.contains(word));
    let mut flags = flags.map(|flag| flag.split('=').next().unwrap_or(flag));
    flags.find(|flag| !listed.contains(flag)).map(str::to_owned)
}

/// The input file for several passes of counters. JSON, since YAML would need PyYAML.
pub fn passes_file(profile: &Profile) -> Option<String> {
    let passes = profile.counters.as_ref()?.pmc.each();
    let jobs: Vec<_> = passes.iter().map(|pmc| serde_json::json!({ "pmc": pmc })).collect();
    (jobs.len() > 1).then(|| serde_json::json!({ "jobs": jobs }).to_string())
}

/// rocprofv3's arguments, up to the `--` or `--attach` that names the workload. It writes to
/// `out/trace`, and reads [`passes_file`] from `out/passes.json`.
pub fn arguments(profile: &Profile, out: &str) -> Vec<String> {
    let mut words = vec!["--kernel-trace".to_owned(), "--marker-trace".to_owned()];
    let mut add = |more: &[&str]| words.extend(more.iter().map(|&word| word.to_owned()));
    if profile.hip_trace {
        add(&["--hip-runtime-trace"]);
    }
    let mut filter: (Option<&Pattern>, Option<Iterations>) = (None, None);
    if let Some(counters) = &profile.counters {
        match counters.pmc.each() {
            [names] => ["--pmc"]
                .into_iter()
                .chain(names.iter().map(String::as_str))
                .for_each(|w| add(&[w])),
            _ => add(&["-i", &format!("{out}/passes.json")]),
        }
        filter = (counters.kernels.as_ref(), counters.iterations.clone());
    }
    if let Some(trace) = &profile.thread_trace {
        add(&["--att"]);
        match trace.resource_mode {
            Some(ResourceMode::Default) => add(&["--att-resource-mode", "default"]),
            Some(ResourceMode::Hsa) => add(&["--att-resource-mode", "hsa"]),
            Some(ResourceMode::CodeObject) => add(&["--att-resource-mode", "code-object"]),
            None => {}
        }
        if let Some(path) = &trace.library_path {
            add(&["--att-library-path", path]);
        }
        filter = (trace.kernels.as_ref(), Some(trace.launches()));
    }
    match filter.0.map(Pattern::to_string) {
        Some(regex) if regex.starts_with('-') => add(&[&format!("--kernel-include-regex={regex}")]),
        Some(regex) => add(&["--kernel-include-regex", &regex]),
        None => {}
    }
    if let Some(iterations) = filter.1 {
        add(&["--kernel-iteration-range", &iterations.to_string()]);
    }
    if let Some(attach) = profile.attach {
        add(&["--attach-duration-msec", &attach.duration.0.as_millis().to_string()]);
    }
    // With no -o each process writes its own files; with one, the last overwrites the rest.
    add(&["--output-format", "csv", "-d", &format!("{out}/trace")]);
    words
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
        let words = arguments(&Profile { hip_trace: true, ..Profile::default() }, "/o").join(" ");
        assert_eq!(
            words,
            "--kernel-trace --marker-trace --hip-runtime-trace --output-format csv -d /o/trace"
        );
    }

    #[test]
    fn flags_match_whole() {
        let found = flags_in("usage: x [-p PATH] --list-nodes, --path=DIR -- a-b -1");
        assert_eq!(found, BTreeSet::from(["-p", "--list-nodes", "--path"]));
    }
}
