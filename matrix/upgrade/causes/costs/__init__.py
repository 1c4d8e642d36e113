"""Why the target is slower or needs more memory, from a profiled trial of each side."""
