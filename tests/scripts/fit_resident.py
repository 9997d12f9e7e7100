"""Prints the resident bytes at batch 64, fitted and measured, for two graphs with static shapes."""

import json

import numpy as np
import tensorflow.compat.v1 as tf

import profhooks

WIDTH = 2**15
ONE_ORDER = tf.ConfigProto(inter_op_parallelism_threads=1)


def folded(batch_size):
    x = tf.placeholder(tf.float32, [batch_size, WIDTH])
    ramp = tf.cumsum(tf.ones([batch_size, WIDTH]), axis=1)
    return tf.reduce_sum(tf.sin(x) * ramp), {x: np.ones([batch_size, WIDTH], "f")}


def state(batch_size):
    return tf.reduce_sum(tf.sin(tf.Variable(tf.random.uniform([batch_size, WIDTH])))), {}


def trace(model, batch_size):
    with tf.Graph().as_default():
        fetch, feeds = model(batch_size)
        with tf.Session(config=ONE_ORDER) as session:
            session.run(tf.global_variables_initializer())
            with profhooks.capture() as traces:
                for _ in range(3):
                    session.run(fetch, feeds)
    return traces[-1]


results = {}
for model in (folded, state):
    fit = profhooks.fit_memory({batch_size: trace(model, batch_size) for batch_size in (2, 4)})
    results[model.__name__] = {
        "fitted": next(size for op, size in fit.at_peak(64) if op.startswith("(resident")),
        "measured": profhooks.analyze_memory(trace(model, 64)).allocators[0].resident_bytes,
    }
print(json.dumps(results))
