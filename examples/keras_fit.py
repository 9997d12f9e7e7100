"""Profiles Keras (TensorFlow 2). Afterwards: profhooks summary out/keras_fit"""

import tensorflow as tf

import profhooks

model = tf.keras.Sequential([tf.keras.Input([256]), tf.keras.layers.Dense(256)])
model.compile("adam", "mse")
batches = tf.data.Dataset.from_tensors((tf.ones([128, 256]), tf.zeros([128, 256]))).repeat(350).prefetch(1)
model.fit(batches, verbose=0, callbacks=[profhooks.KerasCallback("out/keras_fit", every_n_steps=100)])
