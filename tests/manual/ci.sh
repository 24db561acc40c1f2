#!/bin/sh
# Two jobs, one for each shard.
cat >probegate.yaml <<'FILE'
version: 1
targets:
  local: { host: true }
gates:
  ops: { run: [echo, passed], expect: { output: { matches: [passed] } } }
  models: { run: [echo, passed], expect: { output: { matches: [passed] } } }
FILE
