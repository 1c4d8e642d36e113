"""What a rank records of each optimizer step. A file is such rows of doubles, one after the other.

Run folders keep these files, so the fields stay as they are. Other fields need another suffix.
"""

STEPS, LOSSES = (
    ".steps",
    ".losses",
)  # the second is for a job whose steps are not heard: a row a backward pass
PARTS = 32  # the parameters, in their order, are spread over so many parts
FIELDS = (
    "step",  # from 1. The optimizers of one step share it
    "at",  # seconds, by the clock of the job's device
    "cpu_seconds",
    "memory",  # resident bytes
    "lr",  # of the first group
    "all_rates",  # a weighted sum over the groups
    "trained",  # the parameters that have a gradient
    "unreduced",  # a bit for each part that holds a gradient which is yet to be summed over the ranks
    "random_state",  # a digest of torch's generators
    "draws",  # a sum of random numbers from a fixed seed, which tells whether a release draws others
    "coarse_draws",  # the same in float16 and bfloat16
    "hidden_draws",  # 1: compiled code or a GPU draws some, of which `draws` says nothing
    "precision",  # the relative rounding error of the coarsest type in which the job computes
    "loss_precision",
    "weight_precision",
    # From here on they are computed on the job's device.
    "loss",  # the sum of those that went backward since the last row
    "loss_scale",  # of a gradient scaler, or 0. It has been taken out of the loss
    "unclipped_norm",  # of all gradients, or 0 if they were not clipped
    "weight_norm",  # before the step
    "update_norm",  # estimated from a sample of the weights
    "checksum",  # of the bits of that sample, after the step
    "grad_norm",
)
WIDTH = len(FIELDS) + PARTS  # each part's gradient norm comes last
