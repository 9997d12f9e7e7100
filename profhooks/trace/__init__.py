"""A `Trace` and its table. Each source has a decoder that fills the same table. Nothing here needs TensorFlow."""
