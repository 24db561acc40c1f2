#!/bin/sh
# The example runs the built-in suite.
cp "$REPO/probegate.yaml" .
mkdir probes
cp -R "$REPO/probes/recorded" probes
