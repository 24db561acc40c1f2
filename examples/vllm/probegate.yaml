# For the top of vllm-project/vllm, with serve.sh beside it, in place of run-amd-test.sh.
# Its build arguments were checked against the Dockerfile of 00305ee5.
version: 1
name: vllm
gpu: { arch: gfx942 }
vars:
  # To try another ROCm, change both: vLLM is compiled in the first, and tested in the second.
  BASE_IMAGE: rocm/vllm-dev:base
  CI_BASE_IMAGE: rocm/vllm-dev:ci_base
  MODEL: facebook/opt-125m
  HF_CACHE: { from_env: HF_CACHE, default: ~/huggingface }
env:
  HF_HOME: /hf
  HF_TOKEN: { from_env: HF_TOKEN }

targets:
  rocm:
    build:
      dockerfile: docker/Dockerfile.rocm
      target: test
      args:
        BASE_IMAGE: ${{ vars.BASE_IMAGE }}
        CI_BASE_IMAGE: ${{ vars.CI_BASE_IMAGE }}
        ARG_PYTORCH_ROCM_ARCH: ${{ gpu.arch }}
      timeout: 4h
    container:
      shm: 16g
      mounts: ["${{ vars.HF_CACHE }}:/hf"]
      ulimits: { nofile: 16384 } # Docker 29 allows only 1,024

# From tests/, Python imports the vllm that the image built, and not the checkout's.
x-on-a-gpu: &on-a-gpu
  workdir: tests
  gpu: { count: 1 }
  timeout: 90m

gates:
  # Each shard gets a GPU of its own as soon as one is free.
  lora:
    <<: *on-a-gpu
    matrix: { shard: [0, 1, 2, 3] }
    run: [pytest, lora, "--shard-id=${{ matrix.shard }}", --num-shards=4, --junitxml, report.xml]
    expect:
      junit: { path: report.xml }

  serving:
    <<: *on-a-gpu
    run: [sh, ../serve.sh, "${{ vars.MODEL }}"]
    artifacts: [server.log]
    expect:
      output: { matches: [{ regex: 'Successful requests:\s+32\b' }] }
      metrics: # Set the floor from a few nights of `probegate history`.
        tokens: { regex: 'Output token throughput \(tok/s\):\s+([0-9.]+)', min: 1200 }
