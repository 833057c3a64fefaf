"""The `fast` preset."""
