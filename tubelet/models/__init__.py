"""PyTorch stages: modules with explicit state in and out."""
