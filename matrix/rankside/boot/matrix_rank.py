"""Entry point of keepers and of fresh ranks. The sitecustomize beside it has loaded the package."""

import importlib

if __name__ == "__main__":
    importlib.import_module("_matrix_rank.jobs").main()
