#!/bin/sh
# Finds the ROCm version, and what the profiler says of itself.

# Reads the version of the first of these installations that has one. ROCm 10 keeps it under core.
read_version() {
    for pg_root; do
        for pg_file in "$pg_root/.info/version" "$pg_root/core/.info/version"; do
            if [ -n "$pg_root" ] && [ -r "$pg_file" ]; then
                cat "$pg_file" >"$_PG_ROCM_VERSION"
                return
            fi
        done
    done
    return 1
}

from_pip() {
    python3 -c 'import importlib.util as u; print(list(u.find_spec("_rocm_sdk_core").submodule_search_locations)[0])'
}

around_profiler() {
    pg_program=$(command -v rocprofv3) && pg_program=$(readlink -f "$pg_program") && echo "${pg_program%/*/*}"
}

if read_version "${ROCM_PATH:-/opt/rocm}"; then
    # recall.rs reads these paths, which show whether the version is the image's own.
    [ -z "$_PG_IS_INSPECT" ] || { echo "$pg_file" && readlink -f "$pg_file"; } 2>/dev/null
else
    read_version /opt/rocm || read_version "$(from_pip 2>/dev/null)" "$(around_profiler)"
fi

if [ -n "$_PG_PROFILER" ]; then
    rocprofv3 --help >"$_PG_PROFILER_HELP" 2>&1
    rocprofv3 --version >"$_PG_PROFILER_VERSION" 2>&1
fi
