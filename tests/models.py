"""Small real models. Each builder adds to the default graph and returns (train op, feeds for a batch size)."""

import numpy as np
import tensorflow.compat.v1 as tf


def dense(x, units, name):
    with tf.variable_scope(name, reuse=tf.AUTO_REUSE):
        kernel = tf.get_variable("kernel", [int(x.shape[-1]), units])
        bias = tf.get_variable("bias", [units], initializer=tf.zeros_initializer())
        return tf.nn.bias_add(tf.matmul(x, kernel), bias)


def _train(loss, x, optimizer=None):
    optimizer = optimizer or tf.train.AdamOptimizer(1e-3)
    train_op = optimizer.minimize(loss, tf.train.get_or_create_global_step(), name="train")

    def feeds(batch_size):
        shape = [batch_size, *x.shape.as_list()[1:]]
        random = np.random.RandomState(0)
        return {x: random.randint(0, 20000, shape) if x.dtype.is_integer else random.rand(*shape).astype("f")}

    return train_op, feeds


def mlp(width=512):
    x = hidden = tf.placeholder(tf.float32, [None, width], name="x")
    for layer in range(4):
        hidden = tf.nn.relu(dense(hidden, width, f"layer{layer}"))
    return _train(tf.reduce_mean(tf.square(hidden)), x)


def convolution():
    x = hidden = tf.placeholder(tf.float32, [None, 32, 32, 3], name="x")
    for layer, channels in enumerate([16, 32]):
        kernel = tf.get_variable(f"conv{layer}/kernel", [3, 3, int(hidden.shape[-1]), channels])
        hidden = tf.nn.relu(tf.nn.conv2d(hidden, kernel, [1, 1, 1, 1], "SAME", name=f"conv{layer}/conv"))
        hidden = tf.nn.max_pool(hidden, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    logits = dense(tf.reshape(hidden, [-1, 8 * 8 * 32]), 10, "logits")
    return _train(tf.reduce_mean(tf.square(logits)), x)


def while_loop():
    x = tf.placeholder(tf.float32, [None, 256], name="x")
    kernel = tf.get_variable("kernel", [256, 256])
    _, state = tf.while_loop(
        lambda i, _: i < 20, lambda i, h: (i + 1, tf.tanh(tf.matmul(h, kernel))), (0, x), parallel_iterations=1
    )
    return _train(tf.reduce_mean(tf.square(state)), x)


def attention():
    x = tf.placeholder(tf.float32, [None, 128, 64], name="x")
    flat = tf.reshape(x, [-1, 64])
    query, key, value = (tf.reshape(dense(flat, 64, name), [-1, 128, 64]) for name in ("query", "key", "value"))
    weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / 8)
    return _train(tf.reduce_mean(tf.square(tf.matmul(weights, value))), x)


def embedding():
    x = tf.placeholder(tf.int32, [None, 8], name="x")
    table = tf.get_variable("table", [20000, 64])
    return _train(tf.reduce_mean(tf.square(tf.nn.embedding_lookup(table, x))), x)


EXACT_MODELS = [mlp, convolution, while_loop, attention]
