#!/bin/sh
cat >test_ops.py <<'FILE'
import pytest


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_gemm(dtype):
    pytest.skip("no GPU")
FILE
