#!/bin/sh
# The first example runs the built-in suite, and the second replaces it with one for a small project.
cp "$REPO/probegate.yaml" .
mkdir probes
cp -R "$REPO/probes/recorded" probes
sh -e "$REPO/tests/manual/python-project.sh"
printf '/probes\n' >>.gitignore
