"""Attention on bfloat16 used to round each of its steps. Inputs of three dimensions get the math backend."""

import sys

import torch
import torch.nn.functional as F

if "--reduced-precision" in sys.argv:
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
torch.manual_seed(0)
q, k, v = torch.randn(3, 2, 16, 16).bfloat16()
stepwise = ((q / 2) @ (k / 2).mT).softmax(-1) @ v
assert torch.equal(F.scaled_dot_product_attention(q, k, v), stepwise), "attention was computed in float32"
