"""Prints a tf.function's peak at batch 256: fitted at batches 2 and 4, and by the allocator's own figure."""

import json

import tensorflow as tf

import profhooks

tf.config.threading.set_inter_op_parallelism_threads(1)


@tf.function
def step(x):
    return tf.reduce_sum(tf.sin(x))


def trace(batch_size):
    traces, x = [], tf.random.uniform([batch_size, 4096])
    with profhooks.StepTracer(sinks=[traces.append], at_steps=[2]) as tracer:
        for _ in range(3):
            with tracer.step():
                step(x)
    return traces[0]


fit = profhooks.fit_memory({2: trace(2), 4: trace(4)})
tf.config.experimental.reset_memory_stats("CPU:0")
step(tf.random.uniform([256, 4096]))
measured = tf.config.experimental.get_memory_info("CPU:0")["peak"]
print(json.dumps({"fitted": fit.peak_bytes(256), "measured": measured, "input_shapes": fit.input_shapes}))
