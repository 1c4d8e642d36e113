"""Jobs that ended by exporting their model through Dynamo used a function of its own."""

import torch

assert callable(torch.onnx.dynamo_export)
