# Old releases of frameworks that broke on a newer torch. Model-labelled, from the reports and by running
# each use on both releases.
- name: deepspeed
  report: https://github.com/deepspeedai/DeepSpeed/issues/5603
  code: deepspeed==0.14.2
  from: 2.3.1
  to: 2.4.1
  at: deepspeed/elasticity/elastic_agent.py:9
  kind: removed
- name: megatron-core
  report: https://github.com/modelscope/ms-swift/issues/4111
  code: megatron-core==0.11.0
  from: 2.6.0
  to: 2.7.1
  at: megatron/core/dist_checkpointing/strategies/filesystem_async.py:298
  kind: signature
- name: dinov2
  report: https://github.com/facebookresearch/dinov2/issues/265
  code: https://github.com/facebookresearch/dinov2
  commit: 44abdbe27c0a5d4a826eff72b7c8ab0203d02328
  from: 2.0.1
  to: 2.1.2
  at: dinov2/fsdp/__init__.py:67
  kind: removed
- name: megatron-lm
  report: https://github.com/NVIDIA/Megatron-LM/pull/294
  code: https://github.com/NVIDIA/Megatron-LM
  commit: 636da044e07e78ed6506ab589fc956a4dec3c844
  from: 1.13.1
  to: 2.1.2
  at: megatron/optimizer/clip_grads.py:6
  kind: removed
- name: mmengine
  report: https://github.com/open-mmlab/mmengine/issues/1655
  code: mmengine==0.10.7
  from: 2.5.1
  to: 2.7.1
  at: mmengine/runner/checkpoint.py:347
  kind: default
- name: pytorch-lightning
  report: https://github.com/CompVis/taming-transformers/issues/164
  code: pytorch-lightning==1.0.8
  from: 1.6.0
  to: 1.13.1
  at: pytorch_lightning/overrides/data_parallel.py:163
  kind: removed
- name: transformers-4.0.0
  report: https://github.com/huggingface/transformers/issues/9060
  code: transformers==4.0.0
  from: 1.6.0
  to: 1.13.1
  at: transformers/trainer_pt_utils.py:40
  kind: removed
- name: transformers-4.17.0
  report: https://github.com/huggingface/transformers/issues/16587
  code: transformers==4.17.0
  from: 1.6.0
  to: 1.13.1
  at: transformers/models/deberta/modeling_deberta.py:118
  kind: signature
- name: timm
  report: https://github.com/huggingface/pytorch-image-models/issues/420
  code: timm==0.3.2
  from: 1.6.0
  to: 1.13.1
  at: timm/models/layers/helpers.py:6
  kind: removed
- name: accelerate
  report: https://github.com/huggingface/accelerate/issues/831
  code: accelerate==0.14.0
  from: 1.13.1
  to: 2.1.2
  at: accelerate/utils/dataclasses.py:482
  kind: removed
- name: skrl
  report: https://github.com/isaac-sim/IsaacLab/issues/3017
  code: skrl==1.4.2
  from: 2.6.0
  to: 2.7.1
  at: skrl/resources/schedulers/torch/kl_adaptive.py:58
  kind: signature
- name: tensorlayerx
  report: https://github.com/tensorlayer/SRGAN/issues/256
  code: tensorlayerx==0.5.8
  from: 1.13.1
  to: 2.1.2
  at: tensorlayerx/nn/core/core_torch.py:128
  kind: signature
