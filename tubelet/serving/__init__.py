"""Many videos at once: the HTTP server, and batch runs over folders."""
