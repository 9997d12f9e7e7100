"""Grappler's static memory estimate."""
