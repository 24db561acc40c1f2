# Each job uses something that install.sh made. The test gives that script to `prepare`.
probes:
  p: { run: [cat, built], env: { CAPTURE: matmul } }
gates:
  g:
    matrix: { n: [1, 2] }
    run: [sh, -e, reads-and-writes.sh, "${{ matrix.n }}"]
    unproven: why
  installed:
    run: [sh, uses-lib.sh]
    canaries: { lib: bad lib }
