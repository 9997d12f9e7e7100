"""The stages of a tf.data pipeline: their own time, the bottleneck, and the lines that made them."""
