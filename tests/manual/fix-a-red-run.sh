#!/bin/sh
sh -e "$REPO/tests/manual/python-project.sh"
cat >probegate.yaml <<'FILE'
version: 1
targets:
  local: { host: true }
gates:
  tests:
    run: [python3, -m, pytest, tests, --junitxml, report.xml]
    expect:
      junit: { path: report.xml, min_passed: 2, max_skipped: 0 }
FILE
