"""The demo: a small convolutional network on scikit-learn's digits, profiled through absl flags.

python examples/digits.py --profile_dir=out/demo --profile_every_n_steps=50
"""

import numpy as np
import tensorflow.compat.v1 as tf
from absl import app, flags
from sklearn.datasets import load_digits

import profhooks

STEPS = flags.DEFINE_integer("steps", 400, "Training steps.")
BATCH_SIZE = flags.DEFINE_integer("batch_size", 128, "Images in a step.")
profhooks.flags.define_flags()


def convolution(images, channels, name):
    with tf.variable_scope(name):
        kernel = tf.get_variable("kernel", [3, 3, int(images.shape[-1]), channels])
        bias = tf.get_variable("bias", [channels], initializer=tf.zeros_initializer())
        return tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(images, kernel, [1, 1, 1, 1], "SAME"), bias))


def dense(features, units, name):
    with tf.variable_scope(name):
        return tf.matmul(features, tf.get_variable("kernel", [int(features.shape[-1]), units]))


def main(_):
    digits = load_digits()
    data = digits.images[..., None].astype(np.float32) / 16, digits.target.astype(np.int32)
    with tf.Graph().as_default():
        batches = tf.data.Dataset.from_tensor_slices(data).shuffle(2000).repeat().batch(BATCH_SIZE.value)
        images, labels = tf.data.make_one_shot_iterator(batches.prefetch(2)).get_next()
        features = convolution(convolution(images, 32, "conv1"), 64, "conv2")
        features = tf.nn.max_pool(features, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
        hidden = tf.nn.relu(dense(tf.reshape(features, [-1, 4 * 4 * 64]), 256, "hidden"))
        logits = dense(hidden, 10, "logits")
        loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
        train_op = tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step(), name="train")

        with tf.train.MonitoredTrainingSession(hooks=profhooks.flags.hooks_from_flags()) as session:
            losses = [session.run([train_op, loss])[1] for _ in range(STEPS.value)]
    print(f"The loss went from {losses[0]:.3f} to {losses[-1]:.3f}.")


if __name__ == "__main__":
    app.run(main)
