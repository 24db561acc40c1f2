# For the top of linkedin/Liger-Kernel, in place of amd-ci.yml and checkstyle.yml.
# Checked against ead96b61.
version: 1
name: liger-kernel
vars:
  ROCM: "7.1"
  PYTHON: python3.10
  TORCH_INDEX: https://download.pytorch.org/whl
gpu: { arch: gfx942 }

targets:
  # Its runner has no image of its own, so the target is the host.
  rocm:
    host: true
    caches: { pip: ~/.cache/pip, triton: ~/.triton }
    prepare:
      run:
        - sh
        - -ec
        - |
          "$0" -m venv .venv
          .venv/bin/pip install torch torchvision --index-url "$1"
          .venv/bin/pip install -e ".[dev]"
        - ${{ vars.PYTHON }}
        - ${{ vars.TORCH_INDEX }}/rocm${{ vars.ROCM }}
      gpu: { count: 1 } # setup.py asks rocm-smi which torch and triton to require

x-tests: &tests
  env: { PYTEST_ADDOPTS: --junitxml report.xml }
  gpu: { count: 1 }
  timeout: 3h

gates:
  ruff-check:
    run: [.venv/bin/ruff, check, --output-format=concise, --no-fix, .]
    canaries: { src/liger_kernel/canary.py: "import os\n", test/canary.py: "import os\n" }

  ruff-format:
    run: [.venv/bin/ruff, format, --check, --diff, .]
    canaries: { src/liger_kernel/canary.py: "x  =  1\n" }

  # Raise each `min_passed` to the count of a good run.
  test:
    <<: *tests
    run: [sh, -c, 'PATH=$PWD/.venv/bin:$PATH make test']
    expect: { junit: { path: report.xml, min_passed: 1000 } }

  convergence:
    <<: *tests
    run: [sh, -c, 'PATH=$PWD/.venv/bin:$PATH make test-convergence']
    expect: { junit: { path: report.xml, min_passed: 50 } }