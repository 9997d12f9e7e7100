"""Profiles a loop of tf.function calls (TensorFlow 2). Afterwards: profhooks summary out/function_loop"""

import tensorflow as tf

import profhooks

weights = tf.Variable(tf.random.normal([256, 256]))


@tf.function
def train_step(batch):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(batch @ weights))
    weights.assign_sub(0.01 * tape.gradient(loss, weights))


with profhooks.StepTracer("out/function_loop", every_n_steps=100) as tracer:
    for batch in tf.data.Dataset.from_tensors(tf.ones([128, 256])).repeat(350):
        with tracer.step():
            train_step(batch)
