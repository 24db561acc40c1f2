# What only a newer ROCm can pass, for a candidate image that has PyTorch and rocprof-compute:
#   probegate run prerelease.yaml --image candidate=IMAGE
version: 1
name: rocm-prerelease
gpu: { arch: gfx942, count: 1 }

targets:
  candidate:
    image: name-the-candidate-with--image
    container: { network: none, shm: 16g, security_opt: [seccomp=unconfined] }

probes:
  # ROCm 7.0 to 7.2 go on counting while paused, which gives counters for untraced dispatches.
  paused-counters:
    run: [python3, probes/paused.py]
    recorded: false
    counters: { pmc: [SQ_WAVES], kernels: AbsFunctor }
    expect:
      counters: { SQ_WAVES: { min: 1 } }
      kernels:
        abs: { match: AbsFunctor, inside: 4 }

  attached:
    run: [python3, probes/steady.py, "75"]
    recorded: false
    attach: { after: 40s, duration: 5s }
    expect:
      kernels:
        add: { match: CUDAFunctor_add, inside: { min: 1 } }

  # Each uses one of two GPUs, and fails unless KFD shows its queues on this many.
  resource-mode-code-object:
    run: [python3, probes/queues.py, "1"]
    recorded: false
    gpu: { count: 2 }
    thread_trace: { kernels: AbsFunctor, resource_mode: code-object }
  resource-mode-hsa:
    run: [python3, probes/queues.py, "2"]
    recorded: false
    gpu: { count: 2 }
    thread_trace: { kernels: AbsFunctor, resource_mode: hsa }
  resource-mode-default:
    run: [python3, probes/launches.py]
    recorded: false
    thread_trace: { kernels: AbsFunctor, resource_mode: default }

gates:
  compute:
    run: [python3, probes/compute.py, gfx942, workloads/run]
    gpu: { count: 1 }
    timeout: 30m
    expect:
      output: { matches: [square_all], lacks: [Traceback] } # `analyze` lists the kernel
      files: [workloads/run/sysinfo.csv, workloads/run/pmc_perf.csv]

  compute-profile-help:
    run: [rocprof-compute, profile, --help]
    expect:
      flags: { has: [--path], lacks: [--nodes, --list-nodes, --spatial-multiplexing] }

  compute-analyze-help:
    run: [rocprof-compute, analyze, --help]
    expect:
      flags: { has: [--path], lacks: [--nodes, --list-nodes, --spatial-multiplexing] }
