"""Traces compiled steps, pickles the traces to the file given, and prints the allocator's and XLA's own figures."""

import json
import pickle
import re
import sys

import tensorflow as tf

import profhooks

weights = {name: tf.Variable(tf.random.normal([256, 256], stddev=0.05)) for name in ("first", "second", "third")}


def train(x):
    with tf.GradientTape() as tape:
        for name, kernel in weights.items():
            with tf.name_scope(name):
                x = tf.tanh(tf.matmul(x, kernel, name="product"))
        loss = tf.reduce_sum(x)
    for kernel, gradient in zip(weights.values(), tape.gradient(loss, list(weights.values()))):
        kernel.assign_sub(1e-6 * gradient)
    return loss


def repeat(x):
    for _ in tf.range(7):
        x = tf.tanh(tf.matmul(x, weights["first"], name="again"))
    return x


def compiled(function):
    return tf.function(function, jit_compile=True)


def measure(name, function, rows):
    x, own = tf.ones([rows, 256]), []
    with profhooks.StepTracer(every_n_steps=1, sinks=[own.append]) as tracer:
        for _ in range(3):
            tf.config.experimental.reset_memory_stats("CPU:0")
            with tracer.step():
                function(x)
            peaks[name] = tf.config.experimental.get_memory_info("CPU:0")["peak"]
    traces[name] = own[-1]


traces, peaks = {}, {}
step = compiled(train)
measure("train", step, 1024)
measure("larger", step, 2048)
measure("again", compiled(train), 1024)
measure("nested", tf.function(lambda x: step(x) + 1), 1024)
measure("loop", compiled(repeat), 256)
text = step.experimental_get_compiler_ir(tf.ones([1024, 256]))(stage="optimized_hlo")
with open(sys.argv[1], "wb") as file:
    pickle.dump(traces, file)
print(json.dumps({"peaks": peaks, "dots": len(re.findall(r"\bdot\(", text))}))
