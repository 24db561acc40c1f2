//! Recognises the lines that rocprofv3 adds to a workload's stderr, mainly for `check/diagnose/`.
//! Each begins with a level and a date. The date has eight digits with glog, and four with Abseil
//! in releases from April 2026.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

macro_rules! pattern {
    ($text:literal) => {{
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).unwrap());
        &*PATTERN
    }};
}

/// The profiler is about to abort, for the reason that begins on this line.
pub fn is_fatal(line: &str) -> bool {
    line.starts_with('F') && pattern!(r"^F\d{4}(\d{4})? [\d:.]+ +\d+ \S+:\d+\]").is_match(line)
}

/// The profiler's handler has caught an abort, its own or the workload's.
pub fn is_abort(line: &str) -> bool {
    line.contains("rocprofv3 caught signal 6.")
}

/// Whether any line of the log is one of those two.
pub fn shows_an_abort(log: &str) -> bool {
    is_abort(log)
        || is_fatal(crate::text::first_line(log))
        || memchr::memmem::find_iter(log.as_bytes(), "\nF")
            .any(|at| is_fatal(crate::text::first_line(&log[at + 1..])))
}

/// The profiler has written its files, so its handler did not hang.
pub fn is_finalized(line: &str) -> bool {
    line.contains("[rocprofv3] tool finalization")
}

/// A stack frame, or what the profiler says in any run. Neither tells why a job failed.
pub fn is_routine(line: &str) -> bool {
    pattern!(
        r"(?x)
        ^\s*(PC:\ )?@\s+0x[0-9a-f]+
        | ^\*\*\*\ (Aborted\ at|SIG[A-Z]+\ \(@|Check\ failure)
        | ^[WE]\d{4}(\d{4})?\ .*(simple_timer\.cpp|Opened\ result\ file|initialized\ \(instance|rocprofv3_error_signal_handler|dangling\ correlation|rocprofv3\ caught\ signal|generateRocpd\.cpp|agent\.cpp:\d+\]\ (sysfs|file|Error\ getting\ status))"
    )
    .is_match(line)
}

/// The log less the lines that quote the workload's command, in which a check could find its text.
pub fn without_the_command(log: &str) -> Cow<'_, str> {
    pattern!(r"(?s)\[rocprofv3\] '.*?' :: +[\d.]+ sec").replace_all(log, "")
}

/// The workload's exit status in a run of several passes. rocprofv3 prints it, and itself exits 1.
pub fn status_in_pass(log: &str) -> Option<i64> {
    let said = pattern!(
        r"(?m)^\[rocprofv3\] Fatal error: Command .* returned non-zero exit status (\d+)\."
    );
    said.captures(log)?[1].parse().ok()
}

/// The launcher could not start the workload. It then exits 1, as the workload might have.
pub fn failed_to_launch(log: &str) -> bool {
    pattern!(r#"(?s)File "[^"]*rocprofv3[^"]*", line.*(execvpe|_execute_child).*\n(FileNotFound|Permission|NotADirectory|OS)Error: \[Errno"#)
        .is_match(log)
}
