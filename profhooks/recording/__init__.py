"""Capturing traces from running TensorFlow."""
