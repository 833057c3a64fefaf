"""The runtime: bundles, back ends and streams. Imports no torch."""
