"""Every check that needs a GPU, in one command: `python -m benchmarks.gpu --json FILE`."""
