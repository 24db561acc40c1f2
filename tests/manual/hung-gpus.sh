#!/bin/sh
# The job and the health check both fail on the first GPU.
cat >run-tests <<'SCRIPT'
#!/bin/sh
[ "$ROCR_VISIBLE_DEVICES" != 0 ] || { echo "reason :GPU Hang" >&2; exit 134; }
echo all passed
SCRIPT
chmod +x run-tests
cp run-tests ../aside/bin/gpu-selftest
