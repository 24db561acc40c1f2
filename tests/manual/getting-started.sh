#!/bin/sh
sh -e "$REPO/tests/manual/python-project.sh"
sed -i 's/x + factor/x * factor/' src/ops.py
