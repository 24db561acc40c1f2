//! Known failures, recognised from a job's logs and state.

use super::Evidence;
use crate::evidence::{Ending, Record, STDERR, STDOUT};
use crate::outcome::Cause::{self, Runner, Workload};

struct Known {
    signature: &'static str,
    when: fn(&Record) -> bool,
    cause: Cause,
    remedy: &'static str,
}

const fn known(signature: &'static str, cause: Cause, remedy: &'static str) -> Known {
    Known { signature, when: |_| true, cause, remedy }
}

fn has_no_gpu(record: &Record) -> bool {
    record.work.gpu.is_none()
}

fn works_unprofiled(record: &Record) -> bool {
    record.unprofiled == Some(Ending::Code(0))
}

fn began_on_used_gpu(record: &Record) -> bool {
    record.gpus.iter().any(|gpu| gpu.is_in_use())
}

const ASK_FOR_GPU: &str = "this job was given no GPU; add `gpu: { count: 1 }` to it";
const RESET: &str = "the GPU hung; reset it, and run `probegate doctor` before the next job";

/// The first that applies wins.
const CATALOGUE: &[Known] = &[
    Known { when: has_no_gpu, ..known("Unable to open /dev/kfd", Workload, ASK_FOR_GPU) },
    Known { when: has_no_gpu, ..known("No HIP GPUs are available", Workload, ASK_FOR_GPU) },
    known(
        "Unable to open /dev/kfd read-write: No such file or directory",
        Runner,
        "/dev/kfd did not reach the job; pass it, and the render nodes, to the engine's own container",
    ),
    known(
        "Unable to open /dev/kfd read-write: Permission denied",
        Runner,
        "the job's user may not open /dev/kfd; give the node's group read and write access",
    ),
    known(
        "Unable to open /dev/kfd read-write: Invalid argument",
        Runner,
        "the driver refused to open /dev/kfd; read dmesg, and reload amdgpu",
    ),
    known("Unable to find group", Runner, "the image lacks that group's name; use its number"),
    Known {
        when: works_unprofiled,
        ..known(
            "No HIP GPUs are available",
            Workload,
            "the wheel may bundle a second ROCm; install the torch that was built for the image's",
        )
    },
    known(
        "No HIP GPUs are available",
        Runner,
        "the runtime sees no GPU; masks stack, so set only one *_VISIBLE_DEVICES, and run `probegate doctor`",
    ),
    known(
        "No space left on device",
        Runner,
        "a disk is full; free some space, as with `docker system prune`",
    ),
    known(
        "Error while creating shared memory segment",
        Workload,
        "/dev/shm is too small; set `container: { shm: 16g }` on the target",
    ),
    known(
        "Unable to clean or reset the repository",
        Runner,
        "an earlier job left root-owned files in the checkout; restore their owner",
    ),
    known("HIP error: invalid device function", Workload, NO_CODE),
    known("hipErrorNoBinaryForGpu", Workload, NO_CODE),
    known(
        "Memory access fault by GPU node-",
        Workload,
        "unset HSA_OVERRIDE_GFX_VERSION if it is set; if not, a kernel went out of bounds",
    ),
    known("HW Exception by GPU node-", Runner, RESET),
    known("reason :GPU Hang", Runner, RESET),
    known("The memory capacity is unbalanced", Runner, VRAM_HELD),
    Known { when: began_on_used_gpu, ..known("HIP out of memory", Runner, VRAM_HELD) },
    known(
        "HIP out of memory",
        Workload,
        "the workload needs more VRAM than the GPU has; make it smaller",
    ),
    known(
        "libdw.so.1: cannot open shared object file",
        Workload,
        "rocprofv3 needs libdw; install libdw1t64 (libdw1 on Ubuntu 22.04) in the image",
    ),
    known(
        "rocprof-trace-decoder library path not found",
        Workload,
        "the thread-trace decoder is missing; install librocprof-trace-decoder.so, or set thread_trace.library_path",
    ),
    known(
        "registered more than once",
        Workload,
        "two copies of comgr or LLVM are loaded; keep only the image's ROCm",
    ),
    known(
        "CONFIGURATION_LOCKED",
        Workload,
        "the wheel bundles its own rocprofiler-sdk; use the rocprofv3 that came with it",
    ),
    known(
        "Signal 11 (SIGSEGV)",
        Workload,
        "if it crashed as it exited, keep torch.profiler out of a process that rocprofv3 profiles",
    ),
    known("fixed, 0 remaining", Workload, "the linter rewrote the source; run it with --no-fix"),
];
const NO_CODE: &str = "there is no code for this GPU; build for it, as with PYTORCH_ROCM_ARCH";
const VRAM_HELD: &str =
    "an earlier job still holds VRAM; run `probegate clean`, and stop what is left";

const WARNINGS: [(&str, &str); 2] = [
    (
        "could not be locked for profiling due to lack of permissions",
        "the GPU could not be locked for profiling, so counters may be wrong; add the PERFMON capability",
    ),
    (
        "Unable to find all counters",
        "rocprofv3 does not know a counter; list them with `rocprofv3 -L`",
    ),
];

fn logs(evidence: &Evidence) -> String {
    evidence.folder.end(STDOUT, 1 << 20) + &evidence.folder.end(STDERR, 1 << 20)
}

/// The cause of a failure that we know, and a line that says what to do about it.
pub fn failure(evidence: &Evidence) -> Option<(Cause, String)> {
    let (logs, record) = (logs(evidence), evidence.record);
    let known =
        CATALOGUE.iter().find(|known| logs.contains(known.signature) && (known.when)(record))?;
    Some((known.cause, format!("known failure `{}`: {}", known.signature, known.remedy)))
}

pub fn warnings(evidence: &Evidence) -> Vec<String> {
    let logs = logs(evidence);
    WARNINGS.iter().filter(|known| logs.contains(known.0)).map(|known| known.1.to_owned()).collect()
}
