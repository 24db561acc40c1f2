# Run in containers with a stand-in profiler, which replayed the recordings. No GPU was involved.
version: 1
name: stored
gpu: { arch: gfx942 }
targets:
  new: { rocm: "7.2", image: "stand-in:1", env: { FROM: new, PATH: "/opt/bin:/bin" }, container: { shm: 1g, mounts: ["./bin:/opt/bin:ro"] } }
  old: { rocm: "6.4", image: "stand-in:1", env: { FROM: old, PATH: "/opt/bin:/bin", ROCM_PATH: /opt/rocm-6.4 }, container: { mounts: ["./bin:/opt/bin:ro"] } }
probes:
  queued:
    run: [echo, ran]
    region: probe_region
    report: { run: [sh, tool, "{trace}"] }
    expect:
      dispatches: { min: 1, max: 4 }
      ranges: 1
      processes: 1
      kernels:
        gemm: { match: Cijk_, inside: 1 }
        slow: { match: naive_conv, absent: naive_conv_fwd }
    per_target:
      old: { expect: { ranges: 2, kernels: { gemm: { match: Cijk_, inside: 2 } } }, xfail: { ranges: an example } }
gates:
  lint:
    run: [sh, lint]
    canaries: { bad.py: x }
    expect: { junit: { path: report.xml }, output: { matches: [checked] }, files: [report.xml] }
    per_target: { old: { skip: an example } }
