title: torch.onnx.dynamo_export is gone
source: https://github.com/meta-pytorch/torch-release-notes/blob/0c8c65de8175390737e9a57c739a02fdd8f6cd56/2.9.0/final.md
tags: [export, removed]
changed_in: "2.9"
api: [torch.onnx.dynamo_export]
notes: The change is pull request 158130.
instead: Call torch.onnx.export with dynamo=True.
needs_group: false
error: {pattern: "(cannot import name|has no attribute) 'dynamo_export'"}
affects:
  - {torch: "2.9.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.8.0", backends: [gloo], world_size: 2}
