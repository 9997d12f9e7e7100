"""A `Trace`: how it is decoded, read and stored. Nothing here needs TensorFlow."""
