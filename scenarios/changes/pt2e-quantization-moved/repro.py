"""Quantization-aware training of an exported graph used to be part of torch."""

from torch.ao.quantization.quantizer import Quantizer

assert callable(Quantizer)
