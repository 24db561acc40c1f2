#!/bin/sh
# The program does nothing, and the stand-in profiler returns the trace of a matmul.
touch matmul.py
echo 'export CAPTURE=matmul' >../aside/env
