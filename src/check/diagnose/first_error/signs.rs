//! Says what kind of line a log's line is. The patterns are the forms in which tools report, and
//! none is for one particular error.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    /// A warning, a note, quoted source or progress. It is never a cause.
    Noise,
    /// It only reports that something else failed, as `ninja: build stopped` does.
    Effect,
    /// A whole error in one line, from a compiler, a linker, a build tool or a runtime.
    Error,
    /// The first line of an error whose values follow it: CMake's, GoogleTest's or Catch2's.
    Heading,
    /// A line of an error as pytest shows it.
    Pytest,
    /// Python's frames follow, and then the exception.
    Traceback,
    Exception,
    /// A stack follows, with the newest frame first.
    Crash,
    /// Any program's way to say `error:`.
    Labelled,
    /// A runner says that one test, build step or rank failed, and may then show its output.
    FailedTest,
    /// It has a word of trouble, and nothing more.
    Trouble,
}

/// Of those that match a line, the first decides.
#[rustfmt::skip]
const SIGNS: &[(Sign, &str)] = &[
    (Sign::Pytest, r"^E   "),
    (Sign::Crash, r"(ERROR|WARNING): \w+Sanitizer|^\*\*\* SIG[A-Z]+ |Fatal Python error: |Caught signal \d+ \(|\+ Timeout \++$"),
    (Sign::Noise, r"^\s*(# \| +)?\d* +\| |^[^:]*:\d+(:\d+)?: (warning|note|remark):|^-- |^\+{1,4} |^\s*\[ *\d+(%|/\d+)\] "),
    (Sign::Noise, r"^\s*(\S+ )?\[?((?i:warning|warn|note|info|debug|hint) ?[:\]]|(WARNING|WARN|INFO|DEBUG)\W)"),
    (Sign::Noise, r"^(\S+ )?\w+Warning: |^CMake .*Warning|^\[?[WI]\d{3,8} |: (Entering|Leaving) directory |: in function `"),
    (Sign::Noise, r"cannot be preloaded.*ignored|dependency resolver does not currently|^Exception ignored|skipping incompatible|^plugins: "),
    (Sign::Noise, r"(?i)(max|mean|abs|absolute|rel|relative|l2|rms|std)[ _.]err(or)? ?[:=]"),
    (Sign::Effect, r"collect2: error|command failed (with|due to)|ninja: build stopped|make(\[\d+\])?: (\*\*\* (\[|Waiting)|Target .* not remade)"),
    (Sign::Effect, r"errors? generated|compilation terminated|being treated as errors|Errors while running CTest|errors occurred!"),
    (Sign::Effect, r"subprocess-exited-with-error|error: command .*failed with exit|Failed (building|to build)|-failed$|did not run successfully"),
    (Sign::Effect, r"ChildFailedError|CalledProcessError|Connection (closed|reset) by peer|See root cause above|^failed to execute:"),
    (Sign::Effect, r"Fatal error: Command .* returned non-zero|The command '.*' returned a non-zero|did not complete successfully"),
    (Sign::Traceback, r"Traceback \(most recent call last\):$"),
    (Sign::Heading, r"CMake Error|:\d+: Failure$|^unknown file: Failure$|:\d+: FAILED:|^FAILED:$|:\d+: (FATAL )?ERROR: |panicked at |^terminate called |^Expected(:| nothing)$"),
    (Sign::Error, r"[:(]\d+\)?: (fatal |runtime |internal compiler )?[Ee]rror[: ]|^\s*\S+: (fatal )?error: |LLVM ERROR: |^\S*\bld(\.\w+)?: "),
    (Sign::Error, r"undefined (reference to|symbol)|multiple definition of|error while loading shared libraries|version `\S+' not found"),
    (Sign::Error, r"\*\*\* (No rule|No targets|.*Stop\.$|stack smashing|buffer overflow)|: (command )?not found$|^(Unable to|Could not) find executable"),
    (Sign::Error, r"Assertion .* failed|Check failed: |^F\d{4,8} [\d:.]+ |Memory access fault by|aborting with error|HW Exception by|^E: |:\d+: KeyboardInterrupt$"),
    (Sign::Exception, r"^(\[\w+\]: ?|\(\w+ pid=\d+\) | +)?[\w.]+(Error|Exception): "),
    (Sign::FailedTest, r"Test +#\d+: .*\*\*\*(Failed|Timeout|Exception|Not Run)|Test +#\d+: .*Subprocess \w+\*\*\*|^not ok \d"),
    (Sign::FailedTest, r"^(FAIL|FAILED|TIMEOUT|UNRESOLVED|XPASS): |^(FAILED|ERROR) \S+::|^Root Cause \(first observed failure\)"),
    (Sign::Labelled, r"(?i)(^|\W)(error|fatal|failure|critical)(\[\w+\])? ?[\]:]|^(error|fatal) |(hip|cuda|nccl|rccl|hsa) (error|failure)"),
    (Sign::Labelled, r"^\S+:\d+:\d+: [A-Z]+\d+ |^[A-Z]+\d{3} "),
    // A tool's name, what it was doing, and the system's own words.
    (Sign::Labelled, r"^\S+: .*(Permission denied|No such file or directory|Is a directory|Not a directory|Exec format error|Syntax error|No space left)"),
    (Sign::Trouble, r"(?i)error|fail|cannot|can't|could not|unable|not found|no such|invalid|denied|mismatch|timed out|fault\b|abort|killed|wrong|expected|missing|corrupt|no tests"),
];

pub fn of(line: &str) -> Option<Sign> {
    static SET: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(SIGNS.iter().map(|(_, pattern)| format!("(?-u){pattern}"))).unwrap()
    });
    let sign = SET.matches(line.as_bytes()).iter().next().map(|at| SIGNS[at].0)?;
    let is_profilers = sign != Sign::Crash && crate::profiler::log::is_routine(line);
    Some(if is_profilers { Sign::Noise } else { sign })
}

/// Where the next line may be that has a sign above `Trouble`. A large log has few such lines, or
/// else many of one harmless kind.
pub fn next_candidate(log: &str, from: usize) -> Option<usize> {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?m-u)[Ee]rror([:\[\] ]|$)|ERROR|Sanitizer|XPASS|denied|directory|No space|find executable|[Ff]atal|FATAL|[Ff]ailure|FAIL|failed|CRITICAL|Exception|Traceback|\*\*\*|^E[ :]|undefined |multiple def|ld(\.\w+)?: |not found|panicked|terminate called|Memory access|Caught signal|^Expected|Interrupt|Timeout|TIMEOUT|UNRESOLVED|^not ok|^F\d{4}|[A-Z]\d{3} ",
        )
        .unwrap()
    });
    Some(WORDS.find_at(log.as_bytes(), from)?.start())
}

/// A row of `=`, or anything else with no word in it.
pub fn says_nothing(line: &str) -> bool {
    !line.chars().any(char::is_alphanumeric)
}
