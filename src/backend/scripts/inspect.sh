#!/bin/sh
# Finds the ROCm version, and what the profiler says of itself.

for pg_file in "${ROCM_PATH:-/opt/rocm}/.info/version" /opt/rocm/.info/version; do
    if [ -r "$pg_file" ]; then
        cat "$pg_file" >"$_PG_ROCM_VERSION"
        break
    fi
done

if [ -n "$_PG_PROFILER" ]; then
    rocprofv3 --help >"$_PG_PROFILER_HELP" 2>&1
    rocprofv3 --version >"$_PG_PROFILER_VERSION" 2>&1
fi
