#!/bin/sh
mkdir examples
cp -R "$REPO/examples/mori" examples
