"""Detectors that users bring: ONNX files, Hugging Face models and callables. Imports no torch."""
