"""The demo: a small convolutional network on scikit-learn's digits, with one ordinary mistake that --fixed mends.

python examples/digits.py --profile_dir=out/slow
"""

import logging

import numpy as np
import tensorflow.compat.v1 as tf
from absl import app, flags
from scipy import ndimage
from sklearn.datasets import load_digits

import profhooks

STEPS = flags.DEFINE_integer("steps", 400, "Training steps.")
BATCH_SIZE = flags.DEFINE_integer("batch_size", 128, "Images in a step.")
FIXED = flags.DEFINE_boolean("fixed", False, "Rotate each image once, before training.")
QUIET = flags.DEFINE_boolean("quiet", False, "Log only warnings.")
profhooks.flags.define_flags()
ANGLES = (-10, 0, 10)


def convolution(images, channels, name):
    with tf.variable_scope(name):
        kernel = tf.get_variable("kernel", [3, 3, int(images.shape[-1]), channels])
        bias = tf.get_variable("bias", [channels], initializer=tf.zeros_initializer())
        return tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(images, kernel, [1, 1, 1, 1], "SAME"), bias))


def dense(features, units, name):
    with tf.variable_scope(name):
        return tf.matmul(features, tf.get_variable("kernel", [int(features.shape[-1]), units]))


def rotate(images, angles):
    return np.stack([ndimage.rotate(image, angle, reshape=False, order=1) for image, angle in zip(images, angles)])


def batches():
    digits, random = load_digits(), np.random.RandomState(0)
    images = digits.images.astype(np.float32) / 16
    if FIXED.value:
        rotated = np.stack([rotate(images, [angle] * len(images)) for angle in ANGLES])
    for _ in range(STEPS.value):
        rows, turns = (random.randint(len(choices), size=BATCH_SIZE.value) for choices in (images, ANGLES))
        batch = rotated[turns, rows] if FIXED.value else rotate(images[rows], np.take(ANGLES, turns))
        yield batch[..., None], digits.target[rows]


def main(_):
    for name in ("profhooks", "tensorflow") if QUIET.value else ():
        logging.getLogger(name).setLevel(logging.WARNING)
    with tf.Graph().as_default():
        tf.set_random_seed(0)
        images, labels = tf.placeholder(tf.float32, [None, 8, 8, 1]), tf.placeholder(tf.int64, [None])
        features = convolution(convolution(images, 8, "conv1"), 16, "conv2")
        features = tf.nn.max_pool(features, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
        hidden = tf.nn.relu(dense(tf.reshape(features, [-1, 4 * 4 * 16]), 128, "hidden"))
        logits = dense(hidden, 10, "logits")
        loss = tf.identity(tf.losses.sparse_softmax_cross_entropy(labels, logits), "loss")
        train_op = tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step(), name="train")

        with tf.train.MonitoredTrainingSession(hooks=profhooks.flags.hooks_from_flags()) as session:
            losses = [session.run([train_op, loss], {images: x, labels: y})[1] for x, y in batches()]
    print(f"The loss went from {losses[0]:.3f} to {losses[-1]:.3f}.")


if __name__ == "__main__":
    app.run(main)
