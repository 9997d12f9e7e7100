"""Wrote tests/data/format_1_*, with release 0.1.0. Copy it to write the samples of a new format.

Run it in an empty folder under a relative name, so that the samples hold no path of yours:

    python -c "import sys; exec(compile(sys.stdin.read(), 'train.py', 'exec'))" < write_samples.py
"""

import os
import time

os.environ.update(TF_CPU_ALLOCATOR_USE_BFC="true", TF_ENABLE_ONEDNN_OPTS="0")

import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402

import profhooks  # noqa: E402


def write_function_loop(folder):
    weights = tf.Variable(tf.ones([64, 64]))

    @tf.function(autograph=False)
    def train(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.matmul(x, weights))
        weights.assign_sub(1e-6 * tape.gradient(loss, weights))
        return loss

    batch = tf.ones([32, 64])
    with profhooks.StepTracer(folder, at_steps=[3, 5], batch_size=32) as tracer:
        for _ in range(7):
            with tracer.step():
                train(batch)


def write_text_protos(folder):
    """Two batch sizes, for `predict`, and one slow op, for a finding."""
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [None, 64], name="x")
        weights = v1.Variable(v1.constant(1.0, shape=[64, 64]), name="weights")
        with tf.name_scope("layer"):
            slow = v1.py_func(lambda value: (time.sleep(0.02), value)[1], [x], tf.float32, name="slow")
            hidden = tf.matmul(tf.reshape(slow, [-1, 64]), weights)
        train = weights.assign_sub(tf.matmul(x, hidden, transpose_a=True), name="train").op
        initialiser = v1.global_variables_initializer()
        for batch_size, step in ((128, 2), (256, 3)):
            sinks = [profhooks.RunMetadataSink(folder, as_text=True), profhooks.MemoryPeakSink(folder)]
            hook = profhooks.TraceHook(at_steps=[step], batch_size=batch_size, sinks=sinks)
            with v1.Session() as session:
                session.run(initialiser)
                with profhooks.wrap_session(session, hook):
                    for _ in range(5):
                        session.run(train, {x: np.zeros([batch_size, 64])})
            hook.close()


write_function_loop("format_1_step_tracer")
write_text_protos("format_1_text")
