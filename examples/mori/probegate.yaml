# For the top of ROCm/mori, in place of the single-node jobs of ci.yml and ci_cco.yml, and of ci_run.sh.
# Written from 624002c8. It leaves out the jobs that need two machines or start their own containers.
# ci_run.sh also mounts the runner's NIC libraries: add those under `mounts`.
#
#   probegate run --skip-tag bench    # for a pull request
version: 1
name: mori
vars:
  BASE: rocm/pytorch:rocm7.14_ubuntu24.04_py3.12_pytorch_release_2.12.0
  RDMA: { from_env: MORI_RDMA_DEVICES, default: "rdma0,rdma1,rdma2,rdma3,rdma4,rdma5,rdma6,rdma7" }
gpu: { arch: gfx950 }
with_git: true
env: { MORI_RDMA_DEVICES: "${{ vars.RDMA }}", MORI_RDMA_SL: "3", MORI_RDMA_TC: "104", PYTHONPATH: /workspace }
x-box: &box
  container:
    network: host
    ipc: host
    devices: [/dev/infiniband]
    privileged: true
    pids_limit: -1
    ulimits: { nproc: 100000, memlock: -1 }
x-dev: &dev { dockerfile: docker/Dockerfile.dev, network: host, args: { BASE_IMAGE: "${{ vars.BASE }}" } }
targets:
  intra:
    <<: *box
    build: *dev
    prepare:
      run: [sh, -ec, "pip install . && pip install prettytable"]
      env: { BUILD_BENCHMARK: "ON", BUILD_CCO_SDMA: "ON", BUILD_EXAMPLES: "ON" }
  jax:
    <<: *box
    build: { dockerfile: docker/Dockerfile.jax091-rocm711, network: host, args: { GPU_TARGET: gfx950 } }
    prepare: { run: [pip, install, --break-system-packages, .], env: { BUILD_UMBP: "OFF", BUILD_XLA_FFI_OPS: "ON" } }
  umbp:
    <<: *box
    build: *dev
    prepare: { run: [pip, install, -e, .], env: { BUILD_UMBP: "ON", BUILD_TESTS: "ON" } }
  cco:
    <<: *box
    build: { <<: *dev, args: { BASE_IMAGE: "${{ vars.BASE }}", GPU_ARCHS: gfx950 gfx1250, WITH_FLYDSL: "1" } }
    prepare:
      run: [pip, install, ., mpi4py]
      env: { BUILD_TESTS: "ON", BUILD_EXAMPLES: "ON", BUILD_BENCHMARK: "ON", MORI_WITH_MPI: "ON", BUILD_UMBP: "OFF", BUILD_CCO_SDMA: "ON" }

x-intra: &intra { targets: [intra], gpu: { count: 8 } }
x-jax: &jax { targets: [jax], gpu: { count: 8 } }
x-umbp: &umbp { targets: [umbp], gpu: { count: 1 } }
x-cco: &cco { targets: [cco], gpu: { count: 8 } }
x-junit: &junit { expect: { junit: { path: r.xml } } }
x-exit: &exit { unproven: upstream judges it by its exit status alone }

gates:
  py:
    <<: [*intra, *junit]
    matrix:
      t: [ops/test_dispatch_combine_intranode.py, ops/test_dispatch_combine_internode_v1.py,
          ops/test_dispatch_combine_routing_handle.py, ccl/test_hier_allgather_cpu.py, io, shmem/test_api.py]
    run: [pytest, -v, "tests/python/${{ matrix.t }}", --junitxml, r.xml]
  py-sdma:
    <<: [*intra, *junit]
    matrix: { t: [ops/test_dispatch_combine_async_ll.py, ccl/test_allgather_param_contiguous.py, ccl/test_hier_allgather.py] }
    env: { MORI_ENABLE_SDMA: "1", MORI_HIER_CUDA_GRAPH: "0" }
    run: [pytest, -v, "tests/python/${{ matrix.t }}", --junitxml, r.xml]
  ep-ibgda:
    <<: [*intra, *junit]
    env: { MORI_DISABLE_P2P: "1", MORI_ENABLE_SDMA: "0" }
    run: [pytest, -v, tests/python/ops/test_dispatch_combine_async_ll.py, --junitxml, r.xml]
  io-scatter:
    <<: [*intra, *junit]
    env: { MORI_IO_XGMI_SCATTER_GATHER_THRESHOLD: "4" }
    run: [pytest, -v, tests/python/io/test_discrete_buffer.py, -k, not performance, --junitxml, r.xml]
  ep-bench: { <<: [*intra, *exit], tags: [bench], run: [python3, tests/python/ops/bench_dispatch_combine.py] }
  ep-bench-fp8:
    <<: [*intra, *exit]
    tags: [bench]
    run: [python3, tests/python/ops/bench_dispatch_combine.py, --cmd, bench, --dtype, bf16, --quant-type, fp8_blockwise,
          --zero-copy, 0, --max-tokens, 128, --force-scale-active, 1, --report-scale-stats, 1]
  ir-shmem: { <<: [*intra, *exit], run: [torchrun, --nproc_per_node=2, examples/shmem/ir/test_triton_shmem.py] }
  ir-allreduce:
    <<: [*intra, *exit]
    matrix: { nop2p: ["OFF", "ON"] }
    env: { MORI_DISABLE_P2P: "${{ matrix.nop2p }}" }
    run: [torchrun, --nproc_per_node=8, examples/shmem/ir/test_triton_allreduce.py]
  shmem-bench:
    <<: [*intra, *exit]
    tags: [bench]
    matrix: { nop2p: ["OFF", "ON"], b: [put_bw, get_bw, put_latency, get_latency], s: [block, warp, thread] }
    env: { MORI_DISABLE_P2P: "${{ matrix.nop2p }}" }
    run: [mpirun, --allow-run-as-root, -np, 2, "build/benchmark/p2p_${{ matrix.b }}", -s, "${{ matrix.s }}"]
  shmem-examples:
    <<: [*intra, *exit]
    matrix:
      nop2p: ["OFF", "ON"]
      e: [concurrent_put_thread, concurrent_get_thread, concurrent_put_imm_thread, concurrent_put_signal_thread,
          atomic_nonfetch_thread, atomic_fetch_thread]
    env: { MORI_DISABLE_P2P: "${{ matrix.nop2p }}" }
    run: [mpirun, --allow-run-as-root, -np, 2, "build/examples/${{ matrix.e }}"]
  collectives:
    <<: [*intra, *exit]
    matrix: { c: [allgather, all2all] }
    env: { MORI_ENABLE_SDMA: "1" }
    run: [python, -m, "tests.python.ccl.test_${{ matrix.c }}", --world-size, 8, --elems, 1024, --iterations, 1, --warmup, 0]
  ep-async-bench:
    <<: [*intra, *exit]
    tags: [bench]
    matrix: { tokens: [64, 128] }
    env: { MORI_ENABLE_SDMA: "1", GPU_PER_NODE: "8" }
    run: [torchrun, --standalone, --nproc_per_node=1, examples/ops/dispatch_combine/test_dispatch_combine_internode.py,
          --kernel-type, async_ll, --num-qp, 2, --cmd, bench, --dtype, bf16, --max-tokens, "${{ matrix.tokens }}"]
  ep-jax:
    <<: [*jax, *junit]
    run: [sh, -c, 'MORI_KERNEL_DIR=$(ls -d $PWD/build/lib/gfx* | head -1) pytest tests/python/ops/test_dispatch_combine_jax.py -sv --junitxml r.xml']
  umbp-py: { <<: [*umbp, *junit], run: [pytest, -v, tests/python/umbp, --junitxml, r.xml] }
  umbp-cpp:
    <<: [*umbp, *junit]
    run: [ctest, --test-dir, build, --output-on-failure, --output-junit, ../r.xml, -R, "^(umbp_|test_dummy_ssd_tier|test_prefix_aware_eviction|test_ssd_tier)"]
  cco-unit: { <<: [*cco, *exit], env: { MORI_CCO_SKIP_GDA_FULL: "1" }, run: [bash, tools/run_cco_tests.sh, /workspace/build, 4] }
  cco-sdma:
    <<: *cco
    matrix: { t: [put, get, put_mt, block, edge, signal, warp_issue] }
    env: { MORI_ENABLE_SDMA: "1" }
    run: ["build/tests/cpp/cco/test_sdma_${{ matrix.t }}", 8]
    expect: { output: { lacks: [SKIP] } }
  cco-bench:
    <<: [*cco, *exit]
    tags: [bench]
    matrix: # A value is one word, so those with several go through a shell.
      s: [thread, warp, block]
      a: [put_latency -C quiet -b 8 -e 64K, put_latency -C signal -b 8 -e 64K, get_latency -b 8 -e 64K, put_bw -b 64K -e 8M, get_bw -b 64K -e 8M]
    env: { MORI_ENABLE_SDMA: "1" }
    run: [sh, -c, "mpirun --allow-run-as-root -np 2 build/benchmark/cco_p2p_${{ matrix.a }} -t sdma -s ${{ matrix.s }} -n 100 -w 20"]
  cco-bench-aggregate:
    <<: [*cco, *exit]
    tags: [bench]
    env: { MORI_ENABLE_SDMA: "1" }
    run: [sh, -c, mpirun --allow-run-as-root -np 2 build/benchmark/cco_p2p_put_bw -t sdma -s thread -a -A 8 -b 256K -e 1M -n 100 -w 20]
  cco-cpp-example: { <<: [*cco, *exit], run: [mpirun, --allow-run-as-root, -np, 2, build/examples/cco_lsa_put] }
  cco-py-examples:
    <<: [*cco, *exit]
    workdir: examples/cco/python
    matrix: { e: [01_barrier, 02_lsa_put, 04_flydsl_lsa_put, 05_flydsl_lsa_allreduce, 08_torch_symm_import] }
    run: [mpirun, --allow-run-as-root, -np, 2, python, "${{ matrix.e }}/main.py"]
  cco-py:
    <<: [*cco, *junit]
    matrix: { t: [cco/test_sdma_api.py, ops/dispatch_combine_v2/test_dispatch_combine_v2_intranode.py] }
    run: [python, -m, pytest, -v, "tests/python/${{ matrix.t }}", --junitxml, r.xml]
  jit-cpp: { <<: [*cco, *junit], run: [ctest, --test-dir, build, --output-on-failure, --output-junit, ../r.xml, -R, ^jit_] }
  jit-binding:
    <<: [*cco, *junit]
    run: [sh, -c, 'cd /tmp && PYTHONPATH= python -m pytest -v /workspace/tests/python/ops/dispatch_combine_v2/test_jit_binding.py --junitxml /workspace/r.xml']
  v2-hip:
    <<: *cco
    workdir: tests/python/ops/dispatch_combine_v2
    env: { MORI_V2_KERNEL_BACKEND: hip }
    timeout: 15m
    run: [torchrun, --standalone, --nproc_per_node=8, test_op.py]
    expect: { output: { matches: [PASS], lacks: [FAIL] } }
  v2:
    <<: [*cco, *exit]
    workdir: tests/python/ops/dispatch_combine_v2
    matrix: { t: [test_ep_backend_parity.py, bench_ep.py] }
    env: { BACKENDS: "flydsl,hip", MODES: graph, SWEEP: "128,512,4096,8192", ITERS: "20", WARMUP: "10" }
    timeout: 15m
    run: [torchrun, --standalone, --nproc_per_node=8, "${{ matrix.t }}"]
