title: A small DDP job, which the first stage of gpu_report watches
project: .
command: python -m torch.distributed.run --nproc_per_node {world_size} train.py
timeout: 90
