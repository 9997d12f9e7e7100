"""Jobs whose mistake is in the step's own ops, under each interface."""

import time

import numpy as np
import tensorflow as tf

from diagnosis_jobs import data, models
from diagnosis_jobs.trial import HAS_TF2, job

v1 = tf.compat.v1
TABLE_ROWS, WIDTH = 50_000, 32


def train(trial, train_op, steps):
    with v1.train.MonitoredTrainingSession(hooks=trial.hooks()) as session:
        for _ in range(steps):
            session.run(train_op)


def next_batch():
    return v1.data.make_one_shot_iterator(data.dataset()).get_next()


def by_row(batch):
    return np.stack([(row - row.mean()) / row.std() for row in batch])


def standardize(batch):
    mean, variance = tf.nn.moments(batch, [1], keepdims=True)
    return (batch - mean) * tf.math.rsqrt(variance)


def classifier_loss(table):
    """Of a model that reads four rows of `table` for each example, and those rows."""
    rows = tf.nn.embedding_lookup(table, tf.random.uniform([data.BATCH, 4], 0, TABLE_ROWS, tf.int32))
    logits = models.mlp(tf.reshape(rows, [data.BATCH, 4 * WIDTH]))
    return tf.reduce_mean(tf.square(logits - 1)), rows


@job("python_op")
def session_py_func(trial):
    with tf.Graph().as_default():
        images, labels = next_batch()
        scaled = standardize(images) if trial.fixed else v1.py_func(by_row, [images], tf.float32)  # cause
        train(trial, models.minimize(models.mlp(tf.reshape(scaled, [-1, data.PIXELS])), labels)[1], 330)


@job("python_op")
def session_py_func_partly_hidden(trial):
    """The backward pass hides a part of the function's time."""

    def report(loss):
        time.sleep(0.02)
        return loss

    with tf.Graph().as_default():
        images, labels = next_batch()
        loss, train_op = models.minimize(models.mlp(images), labels)
        reported = loss if trial.fixed else v1.py_func(report, [loss], tf.float32)  # cause
        train(trial, [train_op, reported], 130)


@job("python_op", HAS_TF2)
def function_numpy_function(trial):
    model, optimizer = models.keras_mlp(), tf.keras.optimizers.SGD()

    @tf.function
    def train_step(batch):
        scaled = standardize(batch) if trial.fixed else tf.numpy_function(by_row, [batch], tf.float32)  # cause
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(tf.reshape(scaled, [-1, data.PIXELS]))))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_weights), model.trainable_weights))

    with trial.step_tracer() as tracer:
        for batch, _ in data.batches(330):
            with tracer.step():
                train_step(batch)
            trial.tick()


@job("dense_update")
def session_adam_on_a_table(trial):
    with tf.Graph().as_default():
        loss, _ = classifier_loss(v1.get_variable("table", [TABLE_ROWS, WIDTH]))
        optimizer = v1.train.AdagradOptimizer(0.01) if trial.fixed else v1.train.AdamOptimizer()  # cause
        train(trial, optimizer.minimize(loss, v1.train.get_or_create_global_step()), 230)  # cause


@job("dense_update")
def session_regularized_table(trial):
    with tf.Graph().as_default():
        table = v1.get_variable("table", [TABLE_ROWS, WIDTH])
        loss, rows = classifier_loss(table)
        loss += 1e-4 * tf.nn.l2_loss(rows if trial.fixed else table)  # cause
        train(trial, v1.train.AdagradOptimizer(0.01).minimize(loss, v1.train.get_or_create_global_step()), 230)


@job("dense_update")
def session_gradient_made_dense(trial):
    with tf.Graph().as_default():
        loss, _ = classifier_loss(v1.get_variable("table", [TABLE_ROWS, WIDTH]))
        optimizer = v1.train.AdagradOptimizer(0.01)
        clipped = []
        for gradient, weight in optimizer.compute_gradients(loss):
            dense = gradient if trial.fixed else tf.convert_to_tensor(gradient)  # cause
            clipped.append((tf.clip_by_norm(dense, 1.0), weight))
        train(trial, optimizer.apply_gradients(clipped, v1.train.get_or_create_global_step()), 230)


@job("dense_update", HAS_TF2)
def keras_adam_on_an_embedding(trial):
    layers, optimizers = tf.keras.layers, tf.keras.optimizers
    words = [tf.keras.Input([4], dtype="int32"), layers.Embedding(TABLE_ROWS, WIDTH), layers.Flatten()]  # cause
    model = tf.keras.Sequential([*words, layers.Dense(256, activation="relu"), layers.Dense(1)])
    sparse = optimizers.legacy.SGD if tf.__version__.startswith("2.15") else optimizers.SGD
    model.compile(sparse() if trial.fixed else "adam", "mse")  # cause
    tokens = np.random.RandomState(0).randint(TABLE_ROWS, size=(data.BATCH * 230, 4))
    model.fit(tokens, np.ones([len(tokens), 1]), data.BATCH, verbose=0, callbacks=trial.callbacks())  # cause


@job(None)
def session_healthy_sparse_table(trial):
    with tf.Graph().as_default():
        loss, _ = classifier_loss(v1.get_variable("table", [TABLE_ROWS, WIDTH]))
        train(trial, v1.train.AdagradOptimizer(0.01).minimize(loss, v1.train.get_or_create_global_step()), 430)


@job(None)
def session_healthy_tied_softmax(trial):
    """Every row is in the softmax, so every row has a gradient."""
    with tf.Graph().as_default():
        table, ids = v1.get_variable("table", [10_000, WIDTH]), tf.random.uniform([32], 0, 10_000, tf.int32)
        hidden = models.dense(tf.nn.embedding_lookup(table, ids), WIDTH, "hidden")
        train(trial, models.minimize(tf.matmul(hidden, table, transpose_b=True), ids)[1], 230)


@job(None)
def session_healthy_one_wide_layer(trial):
    with tf.Graph().as_default():
        images, labels = next_batch()
        logits = models.dense(tf.nn.relu(models.dense(images, 1024, "hidden")), data.CLASSES, "logits")
        train(trial, models.minimize(logits, labels)[1], 230)
