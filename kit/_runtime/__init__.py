"""Domain-independent infrastructure: files, hashes, threads, progress bars and Numba.

- component: a feature, step (a transformation of the feature table), model or loss.
- kernel: a function that Numba compiles.
- staging directory: a temporary directory whose content is renamed to its destination when it is complete.
"""
