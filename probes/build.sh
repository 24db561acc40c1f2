#!/bin/sh
# Compiles conformance.hip for the architecture given, as build/conformance.
set -eu
arch=${1:?name an architecture, such as gfx942}

sh "$(dirname "$0")/links.sh" add

hipcc --version
mkdir -p build
set -- "--offload-arch=$arch"
# Early gfx1250 parts load only the code for gfx1250-strict, which only recent compilers know.
if [ "$arch" = gfx1250 ] && hipcc --offload-arch=gfx1250-strict -E -x hip /dev/null >/dev/null 2>&1; then
    set -- "$@" --offload-arch=gfx1250-strict
fi
# The loader does not know where a wheel or a tarball keeps HIP, so the program is told.
hipcc -std=c++17 -O2 -Wall -Wextra "$@" "$(dirname "$0")/conformance.hip" \
    -o build/conformance -pthread -ldl "-Wl,-rpath,$(hipconfig --rocmpath)/lib"
