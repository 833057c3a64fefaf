"""From PyTorch modules to a bundle."""
