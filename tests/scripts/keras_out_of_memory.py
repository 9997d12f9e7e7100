"""Runs out of memory in `fit`, in an untraced batch and in a traced one, and then trains on smaller batches."""

import json
import pathlib
import sys

import tensorflow as tf

import profhooks


class Widen(tf.keras.layers.Layer):
    def call(self, x):
        return x + tf.reduce_sum(tf.random.uniform([tf.shape(x)[0], 100_000], name="huge"))


def batches(*sizes):
    return tf.data.Dataset.from_tensor_slices(list(sizes)).map(lambda size: (tf.ones([size, 2]),) * 2)


model = tf.keras.Sequential([tf.keras.Input([2]), Widen(), tf.keras.layers.Dense(2)])
model.compile("sgd", "mse")
results = {}
for name, burst_steps in {"untraced": 1, "traced": 2}.items():
    folder, first = pathlib.Path(sys.argv[1], name), int(model.optimizer.iterations.numpy())
    callback = profhooks.KerasCallback(folder, at_steps=[first + 2], burst_steps=burst_steps)
    try:
        model.fit(batches(2, 2, 2, 5000), verbose=0, callbacks=[callback])
    except tf.errors.ResourceExhaustedError:
        results[name] = {int(path.stem[4:]) - first: path.read_text() for path in folder.glob("oom-*")}
    model.fit(batches(2), verbose=0, callbacks=[callback])
print(json.dumps(results))
