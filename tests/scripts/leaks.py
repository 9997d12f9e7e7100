"""Trains a healthy job and two that leak 256 KiB a step, each into a folder of its own."""

import sys

import support
import tensorflow.compat.v1 as tf

import profhooks


def healthy(values):
    return tf.reduce_sum(values)


def queue(values):
    return tf.FIFOQueue(10**6, tf.float32).enqueue(values)


def variable(values):
    grown = tf.Variable(tf.zeros([0]), validate_shape=False, use_resource=False)
    return tf.assign(grown, tf.concat([grown, values], 0, name="leaky_concat"), validate_shape=False).op


for keep in (healthy, queue, variable):
    with tf.Graph().as_default():
        fetches = [support.tiny_model()[0], keep(tf.random.normal([2**16], name="leaky"))]
        folder = f"{sys.argv[1]}/{keep.__name__}"
        hooks = [
            profhooks.TraceHook(folder + "/traced", every_n_steps=25),
            profhooks.MemoryStatsHook(folder + "/polled", 5),
        ]
        support.train(hooks, 300, fetches)
print("null")
