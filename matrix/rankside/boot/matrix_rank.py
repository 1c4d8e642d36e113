"""Entry point of keepers and of fresh ranks. The sitecustomize beside it has loaded the package."""

import importlib
import sys

if __name__ == "__main__":
    if sys.argv[1] == "rank":
        sys.exit(importlib.import_module("_matrix_rank.in_rank.script").run(sys.argv[2:]))
    importlib.import_module("_matrix_rank.in_keeper.roles").main()
