title: A distributed checkpoint of Adam or AdamW from an earlier release lacks the key decoupled_weight_decay
source: https://github.com/pytorch/pytorch/issues/146157
tags: [checkpoint]
changed_in: "2.7"
notes: The key came when AdamW was made a subclass of Adam. The link reports the consequence.
instead: >-
  Give dcp.load planner=DefaultLoadPlanner(allow_partial_load=True), which leaves decoupled_weight_decay as
  the optimizer has it. That also hides any other missing key, so use it just once, and save anew.
requires: {torch: ">=2.4", nodes: 1}
error: {pattern: 'Missing key in checkpoint state_dict: \S*decoupled_weight_decay'}
affects:
  - {torch: "2.7.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.4.1..2.6.0", backends: [gloo], world_size: 2}
variants:
  allow-partial-load:
    role: workaround
    args: [--allow-partial-load]
    affects: []
    unaffected:
      - {torch: "2.4.1..2.14.1", backends: [gloo], world_size: 2}
