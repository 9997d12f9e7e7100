"""Invented data, in the shapes of small images and sentences."""

import itertools
import time

import numpy as np
import tensorflow as tf

BATCH, PIXELS, CLASSES, WORDS = 128, 784, 10, 2000
SHARDS, BATCHES_PER_SHARD = 10, 8


def digits(count=BATCH * 8):
    random = np.random.RandomState(0)
    return random.rand(count, PIXELS).astype(np.float32), random.randint(CLASSES, size=count).astype(np.int32)


def sentences(count, length):
    random = np.random.RandomState(length)
    tokens = random.randint(WORDS, size=(count, length), dtype=np.int32)
    return tokens, random.randint(CLASSES, size=count, dtype=np.int32)


def batches(steps, size=BATCH):
    """Arrays that are ready, so that fetching one costs nothing."""
    images, labels = digits(size * 8)
    return itertools.islice(itertools.cycle(zip(np.split(images, 8), np.split(labels, 8))), steps)


def dataset(steps=-1, size=BATCH):
    """A pipeline that keeps up with any of the models."""
    return tf.data.Dataset.from_tensor_slices(digits(size * 2)).batch(size).cache().repeat().take(steps).prefetch(2)


def remote_shards():
    """One epoch's batches, from a store that takes a while to answer for each shard."""
    shard = tuple(np.stack(column) for column in zip(*batches(BATCHES_PER_SHARD)))

    def download():
        for _ in range(SHARDS):
            time.sleep(0.018)
            yield shard

    shapes = ([None, BATCH, PIXELS], [None, BATCH])
    return tf.data.Dataset.from_generator(download, (tf.float32, tf.int32), shapes).unbatch()
