# Do HIP and the profiler tell the truth? This needs only hipcc and rocprofv3. Each probe is a
# scenario of probes/conformance.hip, whose kernels count their own runs, so the counts are exact.
#
#   probegate run conformance.yaml                    both lines, on a gfx942 runner
#   probegate run conformance.yaml --set ARCH=gfx950  on another GPU
#   probegate run conformance.yaml --recorded         on any machine
#
# A candidate takes the newer target's place. ROCM is the version that it must hold:
#
#   probegate run conformance.yaml --only 'rocm-7.2/*' --image rocm-7.2=IMAGE --set ROCM=10.0
version: 1
name: rocm-conformance
vars: { ARCH: gfx942, ROCM: "7.2" }
gpu: { arch: "${{ vars.ARCH }}", count: 1 }

x-target: &target
  # A core limit of 1 writes no core file, and unlike 0 it lets HIP say why a GPU failed.
  container: { network: none, security_opt: [seccomp=unconfined], ulimits: { core: 1 } }
  prepare: { run: [sh, probes/build.sh, "${{ gpu.arch }}"], timeout: 10m }

targets:
  rocm-6.4:
    <<: *target
    rocm: "6.4"
    build: { context: containers, target: profiler, args: { BASE: "rocm/dev-ubuntu-24.04:6.4.4" } }
    recorded: probes/recorded/conformance/rocm-6.4
  rocm-7.2:
    <<: *target
    rocm: "${{ vars.ROCM }}"
    build: { context: containers, target: profiler, args: { BASE: "rocm/dev-ubuntu-24.04:7.2.4" } }
    recorded: probes/recorded/conformance/rocm-7.2

x-probe: &probe { region: probe_region, timeout: 2m }

# Kernels that run once, on the side that their name says. out_a is every scenario's warm-up.
x-kernels:
  - &in_a { match: in_a, inside: 1, outside: 0 }
  - &in_b { match: in_b, inside: 1, outside: 0 }
  - &in_c { match: in_c, inside: 1, outside: 0 }
  - &out_a { match: out_a, inside: 0, outside: 1 }
  - &out_b { match: out_b, inside: 0, outside: 1 }
  - &never_a { match: never_a, absent: never_a }

probes:
  basic:
    <<: *probe
    run: [build/conformance, basic]
    expect:
      dispatches: 1
      ranges: 1
      processes: 1
      kernels: { in_a: *in_a, out_b: *out_b, out_a: *out_a }

  queued:
    <<: *probe
    run: [build/conformance, queued]
    expect:
      dispatches: 2
      ranges: 2
      kernels:
        in_a: *in_a
        in_b: *in_b
        out_b: *out_b
        out_slow: { match: out_slow, inside: 0, outside: 2 }
        out_a: *out_a

  # How many kernels HIP needs for a fill depends on the GPU, and a copy may need none. So in
  # these three and graph_mem, only our own kernels are counted exactly.
  blit:
    <<: *probe
    run: [build/conformance, blit]
    expect:
      dispatches: { min: 2, max: 9 }
      ranges: 1
      kernels:
        in_a: *in_a
        fill: { match: rocclr_fill, inside: { min: 1, max: 4 }, outside: { min: 1, max: 4 } }
        out_a: *out_a

  odd_memset:
    <<: *probe
    run: [build/conformance, odd_memset]
    expect:
      dispatches: { min: 1, max: 6 }
      ranges: 1
      kernels:
        fill: { match: rocclr_fill, inside: { min: 1, max: 6 } }
        out_a: *out_a

  host_copy:
    <<: *probe
    run: [build/conformance, host_copy]
    expect:
      dispatches: { min: 1, max: 5 }
      ranges: 1
      kernels: { in_a: *in_a, out_a: *out_a }

  streams:
    <<: *probe
    run: [build/conformance, streams]
    expect:
      dispatches: 4
      ranges: 1
      kernels:
        in_a: { match: in_a, inside: 4, outside: 0 }
        out_b: { match: out_b, inside: 0, outside: 8 }
        out_a: *out_a

  host_func:
    <<: *probe
    run: [build/conformance, host_func]
    expect:
      dispatches: 1
      ranges: 1
      kernels: { in_a: *in_a, out_a: *out_a }

  graph:
    <<: *probe
    run: [build/conformance, graph]
    expect:
      dispatches: 3
      ranges: 1
      kernels: { in_a: *in_a, in_b: *in_b, in_c: *in_c, out_b: *out_b, out_a: *out_a }

  graph_last:
    <<: *probe
    run: [build/conformance, graph_last]
    expect:
      dispatches: 3
      ranges: 1
      kernels: { in_a: *in_a, in_b: *in_b, in_c: *in_c, out_a: *out_a }

  graph_twice:
    <<: *probe
    run: [build/conformance, graph_twice]
    expect:
      dispatches: 4
      ranges: 1
      kernels:
        in_a: { match: in_a, inside: 2, outside: 1 }
        in_b: { match: in_b, inside: 2, outside: 1 }
        out_a: *out_a

  graph_mem:
    <<: *probe
    run: [build/conformance, graph_mem]
    expect:
      dispatches: { min: 2, max: 9 }
      ranges: 1
      kernels:
        in_a: *in_a
        fill: { match: rocclr_fill, inside: { min: 1, max: 4 } }
        out_a: *out_a

  capture_inside:
    <<: *probe
    run: [build/conformance, capture_inside]
    expect:
      dispatches: 1
      ranges: 1
      kernels: { in_a: *in_a, out_b: *out_b, out_a: *out_a }

  capture_last:
    <<: *probe
    run: [build/conformance, capture_last]
    expect:
      dispatches: 1
      ranges: 1
      kernels: { in_a: *in_a, never_a: *never_a, out_a: *out_a }

  # The report warns that in_b came from another thread, which is the point.
  thread:
    <<: *probe
    run: [build/conformance, thread]
    expect:
      dispatches: 2
      ranges: 1
      kernels: { in_a: *in_a, in_b: *in_b, out_b: *out_b, out_a: *out_a }

  start_stop:
    <<: *probe
    run: [build/conformance, start_stop]
    expect:
      dispatches: 2
      ranges: 1
      kernels: { in_a: *in_a, in_b: *in_b, out_b: *out_b, out_a: *out_a }

  paused:
    <<: *probe
    run: [build/conformance, paused]
    expect:
      dispatches: 1
      ranges: 1
      kernels:
        in_a: *in_a
        out_a: { match: out_a, inside: 0, outside: 2 }
        out_b: { match: out_b, absent: out_b }

  shape:
    <<: *probe
    run: [build/conformance, shape]
    expect:
      dispatches: 1
      ranges: 1
      kernels:
        in_template: { match: "in_template<int, 128>", inside: 1, outside: 0 }
        out_a: *out_a

  failed_middle:
    <<: *probe
    run: [build/conformance, failed_middle]
    expect:
      dispatches: 1
      ranges: 1
      kernels: { in_a: *in_a, never_a: *never_a, out_b: *out_b, out_a: *out_a }

  # On some GPUs HIP first launches a kernel of its own, to set up the grid's barrier.
  cooperative:
    <<: *probe
    run: [build/conformance, cooperative]
    per_target:
      rocm-7.2: { skip: "HIP 7.2 can crash or hang at exit after a cooperative launch (ROCm/rocm-systems#1029, #3705)" }
    expect:
      dispatches: { min: 1, max: 2 }
      ranges: 1
      kernels: { in_a: *in_a, out_a: *out_a }

  launch_ex:
    <<: *probe
    run: [build/conformance, launch_ex]
    since: "7.0"
    expect:
      dispatches: 1
      ranges: 1
      kernels: { in_a: *in_a, out_a: *out_a }

  two_processes:
    <<: *probe
    run: [build/conformance, two_processes]
    expect:
      dispatches: 2
      ranges: 2
      processes: 2
      kernels:
        in_a: { match: in_a, inside: 2, outside: 0 }
        out_a: { match: out_a, inside: 0, outside: 2 }
        out_b: { match: out_b, inside: 0, outside: 2 }

  two_gpus:
    <<: *probe
    run: [build/conformance, two_gpus]
    gpu: { count: 2, optional: true }
    expect:
      dispatches: 2
      ranges: 1
      gpus: 2
      kernels: { in_a: *in_a, in_b: *in_b, out_b: *out_b, out_a: *out_a }

  rocpd:
    <<: *probe
    run: [build/conformance, basic]
    since: "7.0"
    trace_format: rocpd
    recorded: false
    expect:
      dispatches: 1
      ranges: 1
      kernels: { in_a: *in_a, out_b: *out_b, out_a: *out_a }

  counters:
    <<: *probe
    run: [build/conformance, basic]
    counters: { pmc: [SQ_WAVES, GRBM_COUNT] }
    expect:
      dispatches: 1
      ranges: 1
      counters: { SQ_WAVES: { min: 1 }, GRBM_COUNT: { min: 1 } }
      kernels: { in_a: *in_a, out_b: *out_b, out_a: *out_a }

  # With no region, `inside` counts the whole trace.
  launches:
    run: [build/conformance, launches]
    timeout: 2m
    expect:
      kernels: &launches
        in_a: { match: in_a, inside: 6 }
        out_a: { match: out_a, inside: 1 }
        out_b: { match: out_b, inside: 2 }

  # All nine dispatches are traced, and only three have counters. No range needs HIP's calls.
  launch_selection:
    run: [build/conformance, launches]
    timeout: 2m
    hip_trace: false
    counters: { pmc: [SQ_WAVES], kernels: in_a, iterations: "2-4" }
    expect:
      counters: { SQ_WAVES: { min: 1 } }
      kernels: *launches

gates:
  # What `prepare` compiled starts, and holds code for this GPU. It needs no GPU to tell.
  program:
    run: [build/conformance, --list]
    expect:
      output: { matches: [two_processes] }
      code: { files: [build/conformance] }

  # Shows in the reports that `prepare` had to repair the image.
  links:
    run: [sh, probes/links.sh, report]
    expect: { junit: { path: links.xml } }
    xfail: { junit.links.unrepaired: "ROCm's wheels cannot hold links" }
