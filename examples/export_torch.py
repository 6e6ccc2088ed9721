"""Exports a PyTorch module to ONNX, with sample inputs and PyTorch's own results beside it. Then, on any machine:

mlxrun block.onnx --device cuda --bench
"""

import torch
from safetensors.torch import save_file

block = torch.nn.Sequential(
    torch.nn.Conv2d(3, 32, 3, padding=1), torch.nn.BatchNorm2d(32), torch.nn.ReLU()
).eval()
image = torch.randn(8, 3, 64, 64)

torch.onnx.export(block, (image,), "block.onnx", input_names=["image"], output_names=["features"])
save_file({"image": image}, "block.inputs.safetensors")
save_file({"features": block(image).detach()}, "block.expected.safetensors")
