"""On PYTHONPATH while uv builds a package. A setup.py may import torch without saying so beforehand.

The folders come last, so what the build has asked for wins.
"""

import os
import sys

sys.path += [folder for folder in os.environ["MATRIX_BUILD_PATH"].split(os.pathsep) if folder]
