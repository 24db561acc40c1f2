#!/bin/sh
# The job and the health check both fail on the first GPU.
cat >run-tests <<'SCRIPT'
#!/bin/sh
[ "$ROCR_VISIBLE_DEVICES" != 0 ] || { echo "reason :GPU Hang" >&2; exit 134; }
echo all passed
SCRIPT
chmod +x run-tests
cp run-tests ../aside/bin/gpu-selftest
cat >probegate.yaml <<'FILE'
version: 1
vars: { ARCH: gfx942 }
gpu: { arch: "${{ vars.ARCH }}" }
targets:
  rocm: { host: true }
gates:
  tests: { run: [./run-tests], gpu: { count: 1 }, expect: { output: { matches: [all passed] } } }
FILE
