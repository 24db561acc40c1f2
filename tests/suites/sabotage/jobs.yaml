# These jobs pass every check. Each test in tests/it/sabotage.rs breaks them in one way.
probes:
  p:
    run: ["true"]
    region: probe_region
    env: { CAPTURE: matmul }
    report: { run: [sh, tool.sh, "{trace}"] }
    expect:
      dispatches: { min: 1, max: 4 }
      ranges: 1
      processes: 1
      kernels:
        gemm: { match: Cijk_, inside: { min: 1 } }
        randn: { match: distribution_elementwise, inside: 0, outside: { min: 1 } }
        slow: { match: naive_conv, absent: naive_conv_fwd }
gates:
  g:
    run: [sh, lint.sh]
    canaries: { new/folder/bad.py: "BAD" }
