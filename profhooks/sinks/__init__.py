"""Destinations for traces. A sink is any callable that takes a `Trace`."""
