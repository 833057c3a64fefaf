"""The bundle format: manifest, programs, loading, migration and cache; and the shipped bundle."""
