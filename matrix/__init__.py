"""Run torch.distributed scenarios across PyTorch releases, backends and world sizes."""
