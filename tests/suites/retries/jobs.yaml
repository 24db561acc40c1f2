gates:
  flaky: { run: [sh, attempt.sh, flaky], gpu: { count: 1 }, unproven: why }
  stuck: { run: [sh, attempt.sh, stuck], gpu: { count: 1 }, unproven: why }
  wrong: { run: [sh, attempt.sh, wrong], gpu: { count: 1 }, unproven: why }
