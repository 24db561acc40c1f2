# A healthy ROCm 6.4 or 7.2 image passes all of this on a gfx942 runner; --set ARCH names another GPU.
# One matmul is not always one dispatch, so bounds are loose and the named kernels carry the proof.
#
# The 6.4 image is about 70 GB, and the 7.2 image about 10 GB compressed. To pull only the second,
# add --only 'rocm-7.2/*'. A candidate takes its place, and ROCM is the version that it must hold:
#
#   probegate run --only 'rocm-7.2/*' --image rocm-7.2=IMAGE --set ROCM=10.2
version: 1
name: rocm-release-gate
vars: { ARCH: gfx942, ROCM: "7.2" }
gpu: { arch: "${{ vars.ARCH }}", count: 1 }

# A core limit of 1 writes no core file, and unlike 0 it lets HIP say why a GPU failed.
targets:
  rocm-6.4:
    rocm: "6.4"
    build:
      context: containers
      args: { BASE: "rocm/pytorch:rocm6.4.4_ubuntu24.04_py3.12_pytorch_release_2.7.1" }
    container: { network: none, shm: 16g, security_opt: [seccomp=unconfined], ulimits: { core: 1 } }
    recorded: probes/recorded/rocm-6.4
  rocm-7.2:
    rocm: "${{ vars.ROCM }}"
    build:
      context: containers
      args: { BASE: "rocm/pytorch:rocm7.2_ubuntu24.04_py3.12_pytorch_release_2.9.1" }
    container: { shm: 16g, security_opt: [seccomp=unconfined], ulimits: { core: 1 } }
    prepare: # It needs a network only for a candidate that has no ruff.
      run: [sh, probes/candidate.sh]
      inputs: ["probes/*.sh", containers/Dockerfile]
    recorded: probes/recorded/rocm-7.2

probes:
  matmul:
    run: [python3, probes/matmul.py]
    region: probe_region
    expect:
      dispatches: { min: 1, max: 4 }
      ranges: 1
      processes: 1
      kernels:
        gemm: { match: Cijk_, inside: { min: 1 } }
        randn: { match: distribution_elementwise, inside: 0, outside: { min: 1 } }

  queued:
    run: [python3, probes/queued.py]
    region: probe_region
    expect:
      dispatches: { min: 1, max: 4 }
      ranges: 1
      kernels:
        gemm: { match: Cijk_, inside: { min: 1 }, outside: { min: 3 } }
        randn: { match: distribution_elementwise, inside: 0, outside: { min: 1 } }

  disjoint:
    run: [python3, probes/disjoint.py]
    region: probe_region
    expect:
      dispatches: { min: 3, max: 12 }
      ranges: 2
      kernels:
        gemm: { match: Cijk_, inside: { min: 1 }, outside: { min: 1 } }
        add: { match: CUDAFunctor_add, inside: 1 }
        abs: { match: AbsFunctor, inside: 0, outside: { min: 1 } }
        randn: { match: distribution_elementwise, inside: 0, outside: { min: 1 } }

  two-processes:
    run: [python3, probes/two_processes.py]
    region: probe_region
    expect:
      dispatches: { min: 2, max: 8 }
      ranges: 2
      processes: 2
      kernels:
        gemm: { match: Cijk_, inside: { min: 2 } }
        randn: { match: distribution_elementwise, inside: 0, outside: { min: 2 } }

  graph:
    run: [python3, probes/graph.py]
    region: probe_region
    expect:
      dispatches: { min: 3, max: 10 }
      ranges: 1
      kernels:
        abs: { match: AbsFunctor, inside: 1 }
        gemm: { match: Cijk_, inside: { min: 1 } }
        add: { match: CUDAFunctor_add, inside: 1 }
        randn: { match: distribution_elementwise, inside: 0, outside: { min: 1 } }

  counters:
    run: [python3, probes/launches.py]
    recorded: false
    counters: { pmc: [SQ_WAVES], kernels: elementwise }
    expect:
      counters: { SQ_WAVES: { min: 1 } }

  launch-selection:
    run: [python3, probes/launches.py]
    recorded: false
    counters: { pmc: [SQ_WAVES], kernels: AbsFunctor, iterations: "2-4" }
    expect:
      counters: { SQ_WAVES: { min: 1 } }
      kernels:
        abs: { match: AbsFunctor, inside: 6 }

gates:
  smoke:
    run: [python3, probes/smoke.py, "${{ gpu.arch }}"]
    gpu: { count: 1 }
    expect:
      output: { matches: ["4/4 checks passed"], lacks: [Traceback] }

  ruff:
    run: [ruff, check, ., --no-fix, --no-cache]
    canaries: # one for each folder that holds Python
      probes/canary.py: "import os\n"
      benches/canary.py: "import os\n"
      tests/python/canary.py: "import os\n"

  # Shows in the reports that `prepare` had to repair a candidate.
  links:
    targets: [rocm-7.2]
    run: [sh, probes/links.sh, report]
    expect: { junit: { path: links.xml } }
    xfail: { junit.links.unrepaired: "ROCm's wheels cannot hold links" }
