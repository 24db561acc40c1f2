#!/bin/sh
sh -e "$REPO/tests/manual/example-images.sh" "$ROCM_IMAGE"
