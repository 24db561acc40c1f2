#!/bin/sh
# Adds what probegate.yaml needs to an image that `--image` named, which skips our Dockerfile.
set -eu
here=$(dirname "$0")

sh "$here/links.sh" add

# If this fails, only the ruff gate should be red.
if ! command -v ruff; then
    pinned=$(grep -o 'ruff==[0-9.]*' "$here/../containers/Dockerfile") || pinned=ruff
    python3 -m pip install --no-cache-dir "$pinned" || echo "could not install $pinned" >&2
fi
