# For the top of ROCm/aiter, in place of aiter-test.yaml, aiter_test.sh and the ruff job.
# `probegate plan --format github --shards 16` gives each shard the architecture of its runner.
version: 1
name: aiter
gpu: { arch: [gfx942, gfx950] }
with_git: true # setup.py reads the version from it
vars:
  IMAGE: rocm/pytorch:latest
env:
  GPU_ARCHS: ${{ gpu.arch }}
  PYTHONUNBUFFERED: "1"

targets:
  rocm:
    image: ${{ vars.IMAGE }}
    container: { shm: 16g, network: host }
    prepare:
      run: [sh, -ec, "pip install -r requirements.txt ruff && pip install -e . --no-build-isolation"]
      env: { PREBUILD_KERNELS: 1 }
      timeout: 3h
    caches: { pip: /root/.cache/pip }

# Its tests are scripts, which print no summary.
x-script: &script
  timeout: 60m
  artifacts: ["**/*.log"]
  unproven: the scripts report only by their exit status

gates:
  ops:
    <<: *script
    matrix: { file: { glob: "op_tests/*.py" } }
    run: [python3, "${{ matrix.file }}"]
    gpu: { count: 1 }

  # Name the files, or widen this to a glob once those that aiter_test.sh skips are mended.
  multi-gpu:
    <<: *script
    matrix: { test: [test_custom_allreduce] }
    run: [python3, "op_tests/multigpu_tests/${{ matrix.test }}.py"]
    gpu: { count: 8 }

  mega-moe:
    <<: *script
    matrix: { tokens: [512, 8192], route: [uniform, rank-mixed-skew] }
    run: [torchrun, --standalone, --nproc_per_node=8, op_tests/multigpu_tests/bench_mega_moe_v2.py,
          --tokens, "${{ matrix.tokens }}", --mtpr, 8192, --route, "${{ matrix.route }}", --perf-guard]
    env: { MORI_SOCKET_IFNAME: lo, MORI_SHMEM_HEAP_SIZE: 40G }
    gpu: { arch: gfx950, count: 8 } # so it is left out on gfx942

  ruff:
    run: [ruff, check, ., --no-fix, --no-cache]
    canaries: { aiter/canary.py: "import os\n", op_tests/canary.py: "import os\n" }
