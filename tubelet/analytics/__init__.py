"""What people ask of tracks: counts, times and tables."""
