//! The table of known failures: the phrases that show each one, who is at fault, and the remedy.
//! `scan` looks for the phrases. HIP's are from `hip_error.cpp` in ROCm/clr, HSA's from `hsa.cpp`
//! in ROCR-Runtime, and the profiler's from rocprofiler-sdk.

/// Who is at fault when a job fails in this way.
#[derive(Clone, Copy, PartialEq)]
pub enum Blame {
    Workload,
    /// The runner, if the job had a GPU.
    Gpu,
    /// The same, unless a health check showed that the GPU was not at fault.
    Hang,
    /// The runner, if the GPU's memory was in use when the job began.
    Vram,
    /// The runner, if a disk is measured to be full.
    Disk,
}

/// What else must be true for a known failure to apply.
#[derive(Clone, Copy, PartialEq)]
pub enum Given {
    Anything,
    NoGpu,
    WorksUnprofiled,
    VramInUse,
    /// It is never the cause of a failure.
    OnlyAWarning,
}

pub struct KnownFailure {
    pub phrases: &'static [&'static str],
    pub given: Given,
    pub blame: Blame,
    pub remedy: &'static str,
}

const fn known(
    blame: Blame,
    phrases: &'static [&'static str],
    remedy: &'static str,
) -> KnownFailure {
    KnownFailure { phrases, given: Given::Anything, blame, remedy }
}

use Blame::{Disk, Gpu, Hang, Vram, Workload};

/// The runtime says this as it ends the process.
pub const MEMORY_ACCESS_FAULT: &str = "Memory access fault by GPU node-";
const MEMORY_FAULT: &[&str] = &[
    MEMORY_ACCESS_FAULT,
    "an illegal memory access was encountered",
    "hipErrorIllegalAddress",
    "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION",
    "HSA_STATUS_ERROR_MEMORY_FAULT",
    "Memory Fault Error",
];
const EXCEPTION: &[&str] = &["HSA_STATUS_ERROR_EXCEPTION"];
/// vLLM, SGLang and plain HIP programs find the memory short in words of their own.
const MEMORY_SHORT: &[&str] = &[
    "less than desired GPU memory utilization",
    "No available memory for the cache blocks",
    "Not enough memory. Please try to increase",
    "out of memory",
    "status_memory_error",
    "STATUS_ALLOC_FAILED",
];
const HANG: &[&str] = &["HW Exception by GPU node-", "HW Exception Error", "reason :GPU Hang"];
const ECC: &[&str] = &["uncorrectable ECC error encountered", "hipErrorECCNotCorrectable"];
const LAUNCH_FAILURE: &[&str] = &["unspecified launch failure", "hipErrorLaunchFailure"];
const HSA_START: &[&str] =
    &["Call returned HSA_STATUS_ERROR_OUT_OF_RESOURCES", "hsa_init failed", "hsa_init Failed"];
/// The phrases after which a GPU gets a health check.
pub const GPU_FAULTS: [&[&str]; 8] =
    [MEMORY_FAULT, EXCEPTION, HANG, ECC, LAUNCH_FAILURE, HSA_START, NO_DEVICE, OLD_DRIVER];
/// A health check that fails with one of these says nothing of the GPU.
pub const NOT_THE_GPUS_FAULT: [&[&str]; 2] = [NO_CODE, NO_MEMORY];
const NO_CODE: &[&str] = &[
    "invalid device function",
    "hipErrorInvalidDeviceFunction",
    "no kernel image is available for execution on the device",
    "hipErrorNoBinaryForGpu",
    "device kernel image is invalid",
    "hipErrorInvalidImage",
    "invalid kernel file",
    "hipErrorInvalidKernelFile",
    "HSA_STATUS_ERROR_INVALID_ISA",
    "HSA_STATUS_ERROR_INVALID_CODE_OBJECT",
    "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION",
];
const OLD_DRIVER: &[&str] = &[
    "driver version is insufficient for runtime version",
    "hipErrorInsufficientDriver",
    "depends on a newer version of KFD",
];
pub const UNLOCKED: &[&str] = &[
    "could not be locked for profiling due to lack of permissions",
    "(CAP_PERFMON) is not set",
    "has a profiler attached to it",
];
pub const LOCK_THE_GPU: &str = "the GPU could not be locked for profiling, so counters may be wrong; add the PERFMON capability, and stop any other profiler";
const FAULTY: &str =
    "the GPU hung or is faulty; reset it, and run `probegate doctor` before the next job";

const KFD: &[&str] = &["Unable to open /dev/kfd"];
const NO_DEVICE: &[&str] = &[
    "No HIP GPUs are available",
    // Recent builds of PyTorch for ROCm say CUDA in their errors.
    "No CUDA GPUs are available",
    "no ROCm-capable device is detected",
    "hipErrorNoDevice",
    "ROCk module is NOT loaded",
];
const NO_MEMORY: &[&str] = &[
    "HIP out of memory",
    "hipErrorOutOfMemory",
    "HIP error: out of memory",
    "CUDA out of memory",
    "CUDA error: out of memory",
];
const ASK_FOR_GPU: &str = "this job was given no GPU; add `gpu: { count: 1 }` to it";
const VRAM_HELD: &str =
    "an earlier job still holds VRAM; run `probegate clean`, and stop what is left";

/// Of those that apply, the first is taken for a failure's cause.
pub const KNOWN_FAILURES: &[KnownFailure] = &[
    KnownFailure { given: Given::NoGpu, ..known(Workload, KFD, ASK_FOR_GPU) },
    KnownFailure { given: Given::NoGpu, ..known(Workload, NO_DEVICE, ASK_FOR_GPU) },
    known(
        Gpu,
        &["Unable to open /dev/kfd read-write: No such file or directory"],
        "/dev/kfd did not reach the job; pass it, and the render nodes, to the engine's own container",
    ),
    known(
        Gpu,
        &[
            "Unable to open /dev/kfd read-write: Permission denied",
            "Unable to open /dev/kfd read-write: Operation not permitted",
        ],
        "the job's user may not open /dev/kfd; give the node's group read and write access",
    ),
    known(Gpu, KFD, "the driver refused to open /dev/kfd; read dmesg, and reload amdgpu"),
    KnownFailure {
        given: Given::WorksUnprofiled,
        ..known(
            Workload,
            NO_DEVICE,
            "the wheel may bundle a second ROCm; install the torch that was built for the image's",
        )
    },
    known(
        Gpu,
        NO_DEVICE,
        "the runtime sees no GPU; masks stack, so set only one *_VISIBLE_DEVICES, and run `probegate doctor`",
    ),
    known(Gpu, OLD_DRIVER, "the driver is too old for this ROCm; run `probegate doctor`"),
    // A small /dev/shm also says that no space is left, so it comes before a full disk.
    known(
        Workload,
        &[
            "Error while creating shared memory segment",
            "uct_iface_open(posix/memory) failed",
            "Bus error: nonexistent physical address",
            "insufficient shared memory (shm)",
            "out of shared memory",
            "unable to write to file </torch_",
        ],
        "/dev/shm is too small; set `container: { shm: 16g }` on the target",
    ),
    known(
        Workload,
        NO_CODE,
        "there is no code for this GPU; build for it, as with --offload-arch or PYTORCH_ROCM_ARCH, or install ROCm's package for it",
    ),
    known(
        Workload,
        MEMORY_FAULT,
        "unset HSA_OVERRIDE_GFX_VERSION if it is set; if not, a kernel went out of bounds",
    ),
    known(
        Workload,
        EXCEPTION,
        "a kernel raised a hardware exception, as a failed `assert` or a trap does; set AMD_SERIALIZE_KERNEL=3 in `env` to find which",
    ),
    known(
        Workload,
        &["Found no NVIDIA driver", "Torch not compiled with CUDA enabled"],
        "this PyTorch is not ROCm's build; install the one for the image's ROCm, and see that no later `pip install` replaces it",
    ),
    known(
        Workload,
        &["signal handler must be signal.SIG_IGN"],
        "Python's forkserver dies under the profiler's signal handlers; use the `spawn` start method",
    ),
    known(Gpu, ECC, FAULTY),
    known(Hang, HANG, FAULTY),
    // With a core limit of 0, HIP 7 gives this for a hung GPU and for a kernel's own fault alike.
    known(
        Workload,
        LAUNCH_FAILURE,
        "a kernel faulted, or the GPU hung; set `container: { ulimits: { core: 1 } }` or AMD_LOG_LEVEL=1 in `env`, and HIP will say which",
    ),
    known(
        Workload,
        &[
            "too many resources requested for launch",
            "hipErrorLaunchOutOfResources",
            "HSA_STATUS_ERROR_OUT_OF_REGISTERS",
        ],
        "a kernel asks for more registers or LDS than the GPU has; launch smaller workgroups",
    ),
    known(
        Workload,
        &["invalid device ordinal", "HSA_STATUS_ERROR_INVALID_AGENT"],
        "the job asked for a GPU that it was not given; raise its `gpu.count`",
    ),
    known(Gpu, &["The memory capacity is unbalanced"], VRAM_HELD),
    KnownFailure { given: Given::VramInUse, ..known(Vram, NO_MEMORY, VRAM_HELD) },
    KnownFailure { given: Given::VramInUse, ..known(Vram, MEMORY_SHORT, VRAM_HELD) },
    known(Workload, NO_MEMORY, "the workload needs more VRAM than the GPU has; make it smaller"),
    // As rocminfo words it. A queue that aborts with the same status ran out of scratch memory.
    known(
        Gpu,
        HSA_START,
        "the HSA runtime could not start on this runner; read dmesg, and run `probegate doctor`",
    ),
    known(
        Vram,
        &["HSA_STATUS_ERROR_OUT_OF_RESOURCES"],
        "the GPU ran out of memory for scratch or queues; use less, and see that no other job holds it",
    ),
    known(
        Disk,
        &["No space left on device", "Disk quota exceeded"],
        "a disk may be full; free some space, as with `docker system prune`",
    ),
    known(
        Workload,
        &["Too many open files"],
        "Docker 29 allows only 1,024; set `container: { ulimits: { nofile: 65536 } }` on the target",
    ),
    known(Workload, &["Unable to find group"], "the image lacks that group's name; use its number"),
    known(
        Workload,
        &["Unable to clean or reset the repository"],
        "an earlier job left root-owned files in the checkout; restore their owner",
    ),
    known(
        Workload,
        &["Request exceeds the capabilities of the hardware to collect"],
        "the counters do not fit in one pass; split `pmc` into passes, as in [[A], [B]]",
    ),
    known(
        Workload,
        &[
            "Metric is not valid for the agent",
            "no counter metrics found",
            "Profile could not find counter for GPU",
        ],
        "this GPU lacks a counter that the probe asks for; list its counters with `rocprofv3 -L`",
    ),
    known(
        Workload,
        &["libdw.so.1: cannot open shared object file"],
        "rocprofv3 needs libdw; install libdw1t64 (libdw1 on Ubuntu 22.04) in the image",
    ),
    known(
        Workload,
        &["error while loading shared libraries"],
        "install that library in the image, or add its folder to LD_LIBRARY_PATH",
    ),
    known(
        Workload,
        &["Loading 'libhsa-amd-aqlprofile64.so' failed", "aqlprofile API table load failed"],
        "counters need libhsa-amd-aqlprofile64.so; install it, or with ROCm from pip link that name to the versioned file",
    ),
    known(
        Workload,
        &["Found 0 rocprofiler agents"],
        "the profiler found no GPU in /sys/class/kfd, as under an emulator that starts after it",
    ),
    known(
        Workload,
        &["rocprof-trace-decoder library path not found"],
        "the thread-trace decoder is missing; install librocprof-trace-decoder.so, or set thread_trace.library_path",
    ),
    known(
        Workload,
        &["registered more than once"],
        "two copies of comgr or LLVM are loaded; keep only the image's ROCm",
    ),
    known(
        Workload,
        &[
            "CONFIGURATION_LOCKED",
            "valid rocprofiler configuration period",
            "ROCPROFILER_REGISTER_LIBRARY is already set",
        ],
        "the wheel bundles its own rocprofiler-sdk; use the rocprofv3 that came with it, or link its libraries to the system's",
    ),
    known(
        Workload,
        &[
            "cannot create directories: Permission denied [",
            "cannot create directories: Read-only file system [",
        ],
        "if that is the profiler's .rocprofv3, set ROCPROF_TMPDIR to a folder that the job can write",
    ),
    known(
        Workload,
        &["mmap failed with errno"],
        "the profiler could not map its buffer, and lost that process's rows; give ROCPROF_TMPDIR a local disk with room",
    ),
    known(
        Workload,
        &["Signal 11 (SIGSEGV)"],
        "if it crashed as it exited, keep torch.profiler out of a process that rocprofv3 profiles",
    ),
    known(Workload, &["fixed, 0 remaining"], "the linter rewrote the source; run it with --no-fix"),
    KnownFailure { given: Given::OnlyAWarning, ..known(Workload, UNLOCKED, LOCK_THE_GPU) },
    KnownFailure {
        given: Given::OnlyAWarning,
        ..known(
            Workload,
            &["Unable to find all counters"],
            "rocprofv3 does not know a counter; list them with `rocprofv3 -L`",
        )
    },
];
