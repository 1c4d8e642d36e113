"""Hold code against two releases of torch, without running it.

A parser knows only the syntax of its own Python, so a scan runs in a process of the newer of ours and the
target's. That is why this package keeps to pure Python: the standard library, astroid and packaging.
"""
