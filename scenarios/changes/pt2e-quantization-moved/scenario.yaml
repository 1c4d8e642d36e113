title: The PT2E flow of quantization has moved to torchao
source: https://github.com/meta-pytorch/torch-release-notes/blob/0f89f5d3ef2bb4ed21b42741c4dd5baa02b2d02f/2.11.0/final.md
tags: [export, removed]
changed_in: "2.11"
api: ["torch.ao.quantization.quantize_pt2e*", "torch.ao.quantization.pt2e*"]
notes: The change is pull request 169151.
instead: Install torchao, and import these names from torchao.quantization.pt2e.
needs_group: false
error:
  exception: ModuleNotFoundError
  pattern: No module named 'torch\.ao\.quantization\.(quantize_pt2e|pt2e|quantizer)\b
affects:
  - {torch: "2.12.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.10.0", backends: [gloo], world_size: 2}
