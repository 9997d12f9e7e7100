"""Sees inside XLA clusters, with the compiled programs that a profile carries. HLO is their language."""
