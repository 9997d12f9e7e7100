"""Prints, for traced `tf.function` steps, the allocator's resident and peak bytes beside ours."""

import json

import tensorflow as tf

import profhooks

weights = [tf.Variable(tf.random.normal([256, 256])) for _ in range(3)]
x = tf.ones([64, 256])


@tf.function
def step():
    with tf.GradientTape() as tape:
        hidden = x
        for kernel in weights:
            hidden = tf.tanh(hidden @ kernel)
        loss = tf.reduce_sum(hidden)
    for kernel, gradient in zip(weights, tape.gradient(loss, weights)):
        kernel.assign(kernel - 1e-3 * gradient)


traces, truths = [], []
with profhooks.StepTracer(every_n_steps=1, sinks=[traces.append]) as tracer:
    for _ in range(6):
        tf.config.experimental.reset_memory_stats("CPU:0")
        before = tf.config.experimental.get_memory_info("CPU:0")["current"]
        with tracer.step():
            step()
        truths.append([before, tf.config.experimental.get_memory_info("CPU:0")["peak"]])
ours = [profhooks.analyze_memory(trace).allocators[0] for trace in traces]
holders = sorted({(a.type, a.shape) for allocator in ours for a in allocator.at_peak if a.shape})
print(json.dumps({"truth": truths[1:], "ours": [[a.resident_bytes, a.peak_bytes] for a in ours], "holders": holders}))
