#!/bin/sh
mkdir ../images
cp "$ROCM_SIF" ../images/nightly.sif
