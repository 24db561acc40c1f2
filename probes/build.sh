#!/bin/sh
# Compiles conformance.hip for the architecture given, as build/conformance.
set -eu
arch=${1:?name an architecture, such as gfx942}

# A wheel cannot hold links, so ROCm installed by pip has libNAME.so.N and no libNAME.so. Without
# those, hipcc cannot link, and rocprofv3 can neither collect counters nor attach.
wheel=$(python3 -c 'import _rocm_sdk_core as core; print(core.__path__[0])' 2>/dev/null) || wheel=
if [ -n "$wheel" ]; then
    for library in "$wheel"/lib/*.so.* "$wheel"/lib/rocprofiler-sdk/*.so.*; do
        link=${library%.so.*}.so
        if [ -f "$library" ] && [ ! -e "$link" ]; then
            ln -sv "${library##*/}" "$link"
        fi
    done
fi

hipcc --version
mkdir -p build
# The loader does not know where a wheel or a tarball keeps HIP, so the program is told.
hipcc -std=c++17 -O2 -Wall -Wextra "--offload-arch=$arch" "$(dirname "$0")/conformance.hip" \
    -o build/conformance -pthread -ldl "-Wl,-rpath,$(hipconfig --rocmpath)/lib"
