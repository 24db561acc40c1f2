# For the top of AMD-Ecosystem/flashinfer-bench, in place of rocm_gpu_test.yaml and linting.sh.
# The image and the validate gates need docker/rocm/, which is on the branches of its ROCm port.
# `ruff` and the tests that need no GPU were checked against d720014.
# For another GPU: probegate run --set ROCM_ARCH=gfx950
version: 1
name: flashinfer-bench
vars: { ROCM_ARCH: gfx942 }
gpu: { arch: "${{ vars.ROCM_ARCH }}" }

targets:
  rocm:
    build: { context: docker/rocm, args: { ROCM_ARCH: "${{ gpu.arch }}" } }
    container: { shm: 16g, ipc: host, security_opt: [seccomp=unconfined] }
    # The project takes its version from git's tags, which jobs do not get.
    prepare:
      run: [python3, -m, pip, install, -e, ., --no-deps]
      env: { SETUPTOOLS_SCM_PRETEND_VERSION: 0.0.0 }

gates:
  # The count catches a check that is dropped as well as one that fails.
  validate:
    run: [python3, docker/rocm/validate_p0.py]
    gpu: { count: 1 }
    expect:
      output: { matches: ["8/8 checks passed"], lacks: [Traceback] }

  # It prints a banner, and then a kernel report whose header must have 0 < N < M.
  validate-rocprof:
    run: [python3, docker/rocm/validate_rocprof.py]
    gpu: { count: 1 }
    expect:
      header: { region: flashinfer_bench_profile }

  # With no GPU the tests skip and pytest exits 0. Set both bounds from a good run.
  tests:
    run: [python3, -m, pytest, tests/compile, tests/agent, tests/integration,
          --ignore=tests/integration/flashinfer, -q, --reruns, 2, -m, not slow, --junitxml, report.xml]
    gpu: { count: 1 }
    timeout: 90m
    expect:
      junit: { path: report.xml, min_passed: 20, max_skipped: 11 }

  # linting.sh passes --fix, with which ruff fixes a fault and exits 0. The project's pyproject.toml
  # has ruff look in these two folders alone.
  ruff:
    run: [ruff, check, ., --no-fix, --no-cache]
    canaries:
      flashinfer_bench/canary.py: "import os\n"

      tests/canary.py: "import os\n"
