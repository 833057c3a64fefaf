"""CUDA kernels and their CuPy launchers."""
