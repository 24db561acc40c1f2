# For the top of ROCm/aiter, in place of aiter-test.yaml, aiter_test.sh and the ruff job.
# `probegate plan --format github --shards 16` gives each shard the architecture of its runner.
# Checked against e4048607.
version: 1
name: aiter
gpu: { arch: [gfx942, gfx950] }
with_git: true # setup.py reads the version from it
vars:
  IMAGE: rocm/pytorch:rocm7.2.4_ubuntu24.04_py3.12_pytorch_release_2.10.0
env:
  GPU_ARCHS: ${{ gpu.arch }}
  PYTHONUNBUFFERED: "1"

targets:
  rocm:
    image: ${{ vars.IMAGE }}
    container: { shm: 16g, network: host }
    prepare:
      run:
        - sh
        - -ec
        - |
          pip install -r requirements.txt tabulate ruff==0.16.0
          pip install -e . --no-build-isolation
          if [ -f .github/scripts/install_triton.sh ]; then bash .github/scripts/install_triton.sh; fi
      env: { PREBUILD_KERNELS: 1 }
      timeout: 3h
    caches: { pip: /root/.cache/pip }

# Its tests are scripts. They log a wrong result, and still exit 0.
x-script: &script
  timeout: 60m
  artifacts: ["**/*.log"]
  expect:
    output:
      lacks:
        - regex: '\[checkAllclose .*(failed|catastrophic)!'
          example: "[checkAllclose atol=0.01 rtol=0.01 failed!]"

gates:
  # A few of these files are for pytest. Run as scripts, they would pass without running a test.
  ops:
    <<: *script
    matrix: { file: { glob: "op_tests/test_*.py" } }
    run:
      - sh
      - -c
      - |
        if grep -q '^def test_' "$0" && ! grep -Eq '__main__|parse_args' "$0"; then
          exec python3 -m pytest -s "$0"
        fi
        exec python3 "$0"
      - ${{ matrix.file }}
    gpu: { count: 1 }

  # Name the files, or widen this to a glob once those that aiter_test.sh skips are fixed.
  multi-gpu:
    <<: *script
    matrix: { test: [test_custom_allreduce] }
    run: [python3, "op_tests/multigpu_tests/${{ matrix.test }}.py"]
    gpu: { count: 8 }

  mega-moe:
    <<: *script
    matrix: { tokens: [512, 8192], route: [uniform, rank-mixed-skew] }
    run:
      - sh
      - -c
      - | # The speed floor of each route assumes its own bias.
        if [ "$1" = uniform ]; then bias=0.6; else bias=1.0; fi
        exec torchrun --standalone --nproc_per_node=8 op_tests/multigpu_tests/bench_mega_moe_v2.py \
          --tokens "$0" --mtpr 8192 --route "$1" --hot-bias "$bias" --iters 20 --perf-guard
      - ${{ matrix.tokens }}
      - ${{ matrix.route }}
    env: { MORI_SOCKET_IFNAME: lo, MORI_SHMEM_HEAP_SIZE: 40G }
    gpu: { arch: gfx950, count: 8 } # so it is left out on gfx942

  # aiter judges only a pull request's diff, so its tree has findings. Their number must not grow.
  # Once they are fixed, remove `xfail` and `expect`.
  ruff:
    run: [ruff, check, ., --no-fix, --no-cache]
    xfail: { exit: the tree has known findings }
    expect:
      metrics: { findings: { regex: '^Found (\d+) errors?', max: 4 } }
    canaries: { aiter/canary.py: "import os\n", op_tests/canary.py: "import os\n" }
