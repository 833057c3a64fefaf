"""What `tubelet bench` times."""
