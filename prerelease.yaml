# What newer ROCm releases add, for a candidate that has hipcc, rocprofv3 and rocprof-compute:
#
#   probegate run prerelease.yaml --image candidate=IMAGE [--set ARCH=gfx950]
#
# A job is skipped on a release before its `since`, and must hold from there on. The versions come
# from the changelogs of ROCprofiler-SDK and ROCm Compute Profiler. Two are inferred: `cooperative`
# from the date of its deadlock's fix, and `paused-counters` from the first notes which say that
# pausing controls more than tracing.
version: 1
name: rocm-prerelease
vars: { ARCH: gfx942 }
gpu: { arch: "${{ vars.ARCH }}", count: 1 }

targets:
  candidate:
    image: name-the-candidate-with--image
    # A core limit of 1 writes no core file, and unlike 0 it lets HIP say why a GPU failed.
    container: { shm: 16g, security_opt: [seccomp=unconfined], ulimits: { core: 1 } }
    prepare: # It needs a network, for pip.
      run:
        - sh
        - -ec
        - sh probes/build.sh "$0"; python3 probes/compute_packages.py build/compute-packages
        - ${{ gpu.arch }}
      timeout: 30m

# A thread trace watches one compute unit of each shader engine in this mask. On a healthy GPU that
# unit may be fused off in one engine, so the mask has several.
x-thread-trace: &thread-trace
  since: "10.2"
  recorded: false
  env: { ROCPROF_ATT_PARAM_SHADER_ENGINE_MASK: "15" }

probes:
  # The conformance suite skips this on ROCm 7.2, and so on a candidate in its place.
  cooperative:
    since: "7.13"
    run: [build/conformance, cooperative]
    recorded: false
    region: probe_region
    expect:
      kernels: { in_a: { match: in_a, inside: 1, outside: 0 } }

  # Not PyTorch: its recent wheels register a profiler of their own, which shuts attaching out.
  attached:
    since: "7.1"
    run: [build/conformance, steady]
    recorded: false
    attach: { after: 10s, duration: 5s }
    expect:
      kernels:
        in_a: { match: in_a, inside: { min: 1 } }
        out_a: { match: out_a, absent: out_a } # It ran before the attach.

  # ROCm 7.0 to 7.2 go on counting while paused, which gives counters for untraced dispatches.
  paused-counters:
    since: "7.13"
    run: [build/conformance, paused]
    recorded: false
    counters: { pmc: [SQ_WAVES] }
    expect:
      counters: { SQ_WAVES: { min: 1 } }
      kernels:
        in_a: { match: in_a, inside: 1 }
        out_a: { match: out_a, inside: 2 }
        out_b: { match: out_b, absent: out_b }

  # These two use one of two GPUs, and fail unless KFD shows their queues on this many.
  resource-mode-code-object:
    <<: *thread-trace
    run: [python3, probes/queues.py, build/conformance, "1"]
    gpu: { count: 2, optional: true }
    thread_trace: { kernels: in_a, resource_mode: code-object }
  resource-mode-hsa:
    <<: *thread-trace
    run: [python3, probes/queues.py, build/conformance, "2"]
    gpu: { count: 2, optional: true }
    thread_trace: { kernels: in_a, resource_mode: hsa }

  resource-mode-default:
    <<: *thread-trace
    run: [build/conformance, wide]
    thread_trace: { kernels: in_a, resource_mode: default }

x-compute: &compute
  env: { PYTHONPATH: build/compute-packages }

gates:
  # Shows in the reports that `prepare` had to repair the image.
  links:
    run: [sh, probes/links.sh, report]
    expect: { junit: { path: links.xml } }
    xfail: { junit.links.unrepaired: "ROCm's wheels cannot hold links" }

  # The counters' files change from release to release, so `analyze` shows that they were written.
  compute:
    <<: *compute
    run: [python3, probes/compute.py, workloads/run, build/conformance, shape]
    gpu: { count: 1 }
    timeout: 30m
    expect:
      output: { matches: [in_template], lacks: [Traceback] }
      files: [workloads/run/sysinfo.csv]

  compute-analyze-help:
    <<: *compute
    run: [rocprof-compute, analyze, --help]
    expect:
      flags: { has: [--path, --list-stats] }

  compute-profile-help:
    <<: *compute
    since: "7.12"
    run: [rocprof-compute, profile, --help]
    expect:
      flags: { has: [--output-directory] }

  compute-path-removed:
    <<: *compute
    since: "7.14"
    run: [rocprof-compute, profile, --help]
    expect:
      flags: { has: [--output-directory], lacks: [--path, --subpath] }

  # Without --experimental, the help would hide --spatial-multiplexing even if it were there.
  compute-nodes-removed:
    <<: *compute
    since: "10.0"
    matrix: { mode: [profile, analyze] }
    run: [rocprof-compute, "${{ matrix.mode }}", --experimental, --help]
    expect:
      flags: { has: [--experimental], lacks: [--nodes, --list-nodes, --spatial-multiplexing] }
