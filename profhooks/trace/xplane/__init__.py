"""Decodes the XPlane that the profiler of TensorFlow 2 writes."""
