"""Profiles an Estimator (TensorFlow 2.15 or earlier). Afterwards: profhooks summary out/estimator"""

import tensorflow.compat.v1 as tf

import profhooks


def model_fn(features, mode):
    loss = tf.reduce_mean(tf.square(tf.matmul(features, tf.get_variable("weights", [256, 256]))))
    train_op = tf.train.AdamOptimizer().minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def input_fn():
    return tf.data.Dataset.from_tensors(tf.ones([128, 256])).repeat().prefetch(1)


hook = profhooks.TraceHook("out/estimator", every_n_steps=100)
tf.estimator.Estimator(model_fn).train(input_fn, steps=350, hooks=[hook])
