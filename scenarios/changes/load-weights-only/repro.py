"""A checkpoint often holds more than tensors, such as the job's settings."""

import argparse
import io
import sys

import torch

file = io.BytesIO()
torch.save({"settings": argparse.Namespace(lr=0.1)}, file)
file.seek(0)
checkpoint = torch.load(file, weights_only=False) if "--trusted" in sys.argv else torch.load(file)
assert checkpoint["settings"].lr == 0.1
