"""TensorFlow 2: loops of `tf.function` calls, and Keras."""
