"""Wrote tests/data/format_2: a job log, XPlanes, a function's graph, input stages and a list of kept files.

Run it as write_samples.py says.
"""

import os
import time

os.environ.update(TF_CPU_ALLOCATOR_USE_BFC="true", TF_ENABLE_ONEDNN_OPTS="0", HOROVOD_RANK="0")

import tensorflow as tf  # noqa: E402

import profhooks  # noqa: E402

weights = tf.Variable(tf.ones([64, 64]), name="weights")


def download(number):
    time.sleep(0.1)
    return number


@tf.function(autograph=False)
def train(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.matmul(x, weights))
    weights.assign_sub(1e-6 * tape.gradient(loss, weights))


batch = tf.ones([32, 64])
numbers = tf.data.Dataset.range(20).map(lambda number: tf.numpy_function(download, [number], tf.int64))
sinks = [profhooks.RunMetadataSink("format_2")]
with profhooks.StepTracer(sinks=sinks, at_steps=[5], batch_size=32, keep_last=1, keep_over_restarts=True) as tracer:
    for _ in numbers:
        time.sleep(0.03)
        with tracer.step():
            train(batch)
