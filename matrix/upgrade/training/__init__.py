"""Whether the training is the same on both sides, from what was watched of each step."""
