"""The `paper` preset: the networks of Kang et al. and of Fang, as published."""
