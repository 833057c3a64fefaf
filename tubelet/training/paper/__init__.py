"""The recipes of the `paper` preset."""
