//! Says which key of the suite asks for a check. `execute/ledger.rs` uses it to quote that key's
//! line beside a failure.

use crate::id::{CheckKind, CheckName};

/// The key's path within the job. For a check of `setup`, the path is within the target.
pub fn suite_key(check: &CheckName) -> Option<Vec<&str>> {
    use CheckKind::*;
    Some(match check.kind() {
        Kernel => vec!["expect", "kernels", check.subject()],
        Counter => vec!["expect", "counters", check.subject()],
        Metric => vec!["expect", "metrics", check.subject()],
        Canary => vec!["canaries", check.subject()],
        Speed => vec!["baseline"],
        Baseline => vec!["baseline", "metrics", check.subject()],
        Array => vec!["baseline", "arrays", check.subject()],
        Code if check.subject().is_empty() => vec!["expect", "code"],
        Code => vec!["expect", "code", "kernels", check.subject()],
        Exit | Trace | Unchanged => vec!["run"],
        Scoped => vec!["region"],
        Arch | Gpu => vec!["gpu"],
        ThreadTrace => vec!["thread_trace"],
        Attach | Report | Prepare | Rocm | Image | Profiler => vec![check],
        Dispatches | Ranges | Processes | Gpus | Junit | Header | Output | Flags | Files => {
            vec!["expect", check]
        }
        TestCase | Suite | Source | Selection | Shards | Reports | Interrupted | Unknown => {
            return None;
        }
    })
}
