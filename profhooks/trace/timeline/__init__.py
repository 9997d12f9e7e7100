"""Decodes Chrome timelines: those of TensorFlow's `Timeline`, and our own."""
