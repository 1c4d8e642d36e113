"""Stands in for a Ray agent that the embedded Ray has no use for: it only lives as long as the raylet."""

import os
import time

if __name__ == "__main__":
    raylet = os.getppid()
    while os.getppid() == raylet:
        time.sleep(0.2)
