#!/bin/sh
mkdir -p probes/recorded/rocm-7.2
cp -R "$REPO/probes/recorded/rocm-7.2/matmul" probes/recorded/rocm-7.2
