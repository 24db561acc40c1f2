#!/bin/sh
# Compiles conformance.hip for the architecture given, as build/conformance.
set -eu
arch=${1:?name an architecture, such as gfx942}

sh "$(dirname "$0")/links.sh" add

hipcc --version
mkdir -p build
# The loader does not know where a wheel or a tarball keeps HIP, so the program is told.
hipcc -std=c++17 -O2 -Wall -Wextra "--offload-arch=$arch" "$(dirname "$0")/conformance.hip" \
    -o build/conformance -pthread -ldl "-Wl,-rpath,$(hipconfig --rocmpath)/lib"
