#!/bin/sh
sh -e "$REPO/tests/manual/python-project.sh"
