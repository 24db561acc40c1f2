#!/bin/sh
# A small Python project, which several pages use. Its `scale` adds where it should multiply.
git init --quiet
mkdir -p src tests
echo __pycache__ >.gitignore
cat >src/ops.py <<'FILE'
def scale(values, factor):
    return [x + factor for x in values]
FILE
cat >tests/test_ops.py <<'FILE'
from src.ops import scale


def test_empty():
    assert scale([], 2) == []


def test_scale():
    assert scale([1, 2], 3) == [3, 6]
FILE
