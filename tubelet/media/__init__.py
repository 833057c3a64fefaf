"""Frames in; result files and drawn video out."""
