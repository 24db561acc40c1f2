//! Which key of the suite asks for a check.

/// Its path within the job; for a check of `setup`, within the target.
pub fn suite_key(check: &str) -> Option<Vec<&str>> {
    Some(match check.split_once('.').unwrap_or((check, "")) {
        ("kernel", name) => vec!["expect", "kernels", name],
        ("counter", name) => vec!["expect", "counters", name],
        ("metric", name) => vec!["expect", "metrics", name],
        ("speed", _) => vec!["baseline"],
        ("canary", path) => vec!["canaries", path],
        ("exit" | "trace" | "unchanged", _) => vec!["run"],
        ("scoped", _) => vec!["region"],
        ("arch", _) => vec!["gpu"],
        ("thread-trace", _) => vec!["thread_trace"],
        ("attach" | "report" | "prepare" | "rocm" | "image" | "profiler", _) => vec![check],
        (_, "") => vec!["expect", check],
        // A case of the gate's own report.
        _ => return None,
    })
}
