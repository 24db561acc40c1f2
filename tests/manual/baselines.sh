#!/bin/sh
cat >evaluate.py <<'FILE'
import os

import numpy

is_nightly = os.environ.get("BUILD") == "nightly"
logits = numpy.arange(1000.0)
if is_nightly:
    logits[668] += 0.5
numpy.save("logits.npy", logits)
print("tokens/s:", 4000 if is_nightly else 5000)
FILE
