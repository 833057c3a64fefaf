"""The ways to run the programs of a bundle."""
