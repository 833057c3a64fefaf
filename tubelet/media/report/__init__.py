"""The report: one HTML file that holds its video, its data and its scripts."""
