# Replay the founding reports on the releases of their time:  matrix run --config configs/old-reports.yaml
# Before 1.6.0 there are only PyPI's CUDA wheels, of about 750 MB each.
torch: [1.4.0, 1.5.0, 1.5.1, 1.6.0]
backends: [gloo, nccl]
world_sizes: [1, 2]
scenarios:
  - ddp-replica-parameters
  - ddp-replica-parameters-cpu
  - leaf-all-gather
  - leaf-broadcast
  - sharded-ddp-step
