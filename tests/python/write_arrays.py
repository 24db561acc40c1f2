"""Writes the files of tests/captures/arrays into the current folder, with the real PyTorch and safetensors."""

import torch
from safetensors.torch import save_file

BYTES = torch.arange(256, dtype=torch.uint8)
PAIRS = torch.arange(-32768, 32768, 61, dtype=torch.int16)
SMALL = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu", "int8", "uint8"]

tensors = {name: BYTES.clone().view(getattr(torch, name)) for name in SMALL}
tensors |= {name: PAIRS.clone().view(getattr(torch, name)) for name in ["float16", "bfloat16", "int16", "uint16"]}
tensors |= {name: PAIRS.to(getattr(torch, name)) for name in ["bool", "int32", "int64", "float32"]}
save_file(tensors, "types.safetensors", metadata={"format": "pt"})
save_file({name: tensor.double() for name, tensor in tensors.items()}, "types-as-float64.safetensors")

logits = torch.linspace(-4, 4, 24).reshape(2, 3, 4).bfloat16()
save_file({"logits": logits}, "logits.safetensors")
logits[1, 0, 2] = 0.75
save_file({"logits": logits}, "logits-drifted.safetensors")
torch.save(logits, "logits.pt")
