# Both jobs write the same files. The probe then passes, and the gate has to be killed.
probes:
  p:
    run: [sh, write.sh]
    env: { CAPTURE: matmul }
    artifacts: [logs/, "*.whl", none/*]
gates:
  slow:
    run: [sh, write-and-hang.sh]
    timeout: 2s
    unproven: why
    artifacts: [logs/, "*.whl", none/*]
