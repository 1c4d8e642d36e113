"""Start, watch and reap the processes of a cell, with no Ray and no torch.

Each `in_*` folder holds the code of one process. The modules beside them are shared.
"""
