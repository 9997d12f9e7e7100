"""Loops of tf.function calls, under StepTracer."""

import json
import queue
import threading
import time

import numpy as np
import tensorflow as tf

from diagnosis_jobs import data, models
from diagnosis_jobs.trial import HAS_TF2, job

ANY_SENTENCES = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)]


class Learner:
    def __init__(self, model):
        self.model, self.optimizer = model, tf.keras.optimizers.SGD(0.01, momentum=0.9)

    def loss(self, inputs, labels):
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, self.model(inputs)))

    def update(self, inputs, labels, weight=1.0):
        with tf.GradientTape() as tape:
            loss = weight * self.loss(inputs, labels)
        variables = self.model.trainable_variables
        self.optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))
        return loss


def sentence_batches(steps, lengths):
    """Each batch is padded to its own longest sentence."""
    by_length = [data.sentences(64, length) for length in lengths]
    return [by_length[index] for index in np.random.RandomState(0).randint(len(lengths), size=steps)]


@job("python_bound", HAS_TF2)
def function_python_inside_step(trial):
    def standardize(batch):  # cause
        return np.stack([(row - row.mean()) / row.std() for row in batch])  # cause

    train_step = tf.function(Learner(models.keras_mlp()).update)
    with trial.step_tracer() as tracer:
        for batch, answers in data.batches(320):
            with tracer.step():
                scaled = (batch - 0.5) / 0.29 if trial.fixed else standardize(batch)  # cause
                train_step(scaled, answers)
            trial.tick()


@job("python_bound", HAS_TF2)
def function_loader_thread(trial):
    def load(ready):  # cause
        for batch, answers in data.batches(230):
            rows = batch if trial.fixed else [[float(pixel > 0.25) for pixel in row] for row in batch.tolist()]  # cause
            ready.put((np.asarray(rows, np.float32), answers))  # cause

    train_step, ready = tf.function(Learner(models.keras_mlp()).update), queue.Queue(8)
    threading.Thread(target=load, args=[ready]).start()
    with trial.step_tracer() as tracer:
        for _ in range(230):
            batch, answers = ready.get()
            with tracer.step():
                train_step(batch, answers)
            trial.tick()


@job("python_bound", HAS_TF2)
def function_weights_as_json(trial):
    def export(model, path):  # cause
        with open(path, "w") as file:
            file.write(json.dumps(model.get_weights()[0].tolist()))  # cause

    learner = Learner(models.keras_mlp())
    train_step = tf.function(learner.update)
    with trial.step_tracer() as tracer:
        for step, (batch, answers) in enumerate(data.dataset(500), 1):
            with tracer.step():
                train_step(batch, answers)
            trial.tick()
            if step % (500 if trial.fixed else 50) == 0:
                export(learner.model, trial.path("filters.json"))  # cause


@job("input_bound", HAS_TF2)
def function_input_outside_step(trial):
    def download(batch):
        time.sleep(0.008)
        return batch

    def fetch(batch, answers):
        return tf.ensure_shape(tf.numpy_function(download, [batch], tf.float32), batch.shape), answers

    train_step = tf.function(Learner(models.keras_mlp()).update)
    dataset = data.dataset(260)
    dataset = dataset.map(fetch, 8).prefetch(8) if trial.fixed else dataset.map(fetch)  # cause
    with trial.step_tracer() as tracer:
        for batch, answers in dataset:  # cause
            with tracer.step():
                train_step(batch, answers)
            trial.tick()


@job("checkpoint_bound", HAS_TF2)
def function_checkpoints(trial):
    learner = Learner(models.keras_mlp())
    train_step = tf.function(learner.update)
    checkpoint = tf.train.Checkpoint(model=learner.model, optimizer=learner.optimizer)
    manager = tf.train.CheckpointManager(checkpoint, trial.path("model"), max_to_keep=2)
    with trial.step_tracer() as tracer:
        for step, (batch, answers) in enumerate(data.dataset(420), 1):
            with tracer.step():
                train_step(batch, answers)
            trial.tick()
            if step % (1000 if trial.fixed else 6) == 0:
                manager.save()  # cause


@job("evaluation_bound", HAS_TF2)
def function_evaluation(trial):
    learner = Learner(models.keras_mlp())
    train_step, test_step = tf.function(learner.update), tf.function(learner.loss)
    test_batches, test_losses = list(data.dataset(40, size=256)), []

    def evaluate():  # cause
        return np.mean([test_step(batch, answers) for batch, answers in test_batches])  # cause

    with trial.step_tracer() as tracer:
        for step, (batch, answers) in enumerate(data.dataset(330), 1):
            with tracer.step():
                train_step(batch, answers)
            trial.tick()
            if step % (330 if trial.fixed else 20) == 0:
                test_losses.append(evaluate())  # cause


@job("retracing", HAS_TF2)
def function_retrace_by_value(trial):
    learner = Learner(models.keras_mlp())

    @tf.function  # cause
    def train_step(batch, answers, weight):  # cause
        return learner.update(batch, answers, weight)

    with trial.step_tracer() as tracer:
        for step, (batch, answers) in enumerate(data.dataset(160)):
            weight = 0.99 ** (step // 10)
            with tracer.step():
                train_step(batch, answers, tf.constant(weight) if trial.fixed else weight)  # cause
            trial.tick()


@job("retracing", HAS_TF2)
def function_retrace_by_shape(trial):
    learner = Learner(models.keras_text_model())

    @tf.function(input_signature=ANY_SENTENCES if trial.fixed else None)  # cause
    def train_step(tokens, answers):  # cause
        return learner.update(tokens, answers)

    batches = sentence_batches(220, range(34, 48))
    with trial.step_tracer() as tracer:
        for tokens, answers in batches:
            with tracer.step():
                train_step(tokens, answers)  # cause
            trial.tick()


@job("retracing", HAS_TF2)
def function_xla_recompiles(trial):
    learner = Learner(models.keras_text_model())

    @tf.function(input_signature=ANY_SENTENCES, jit_compile=True)  # cause
    def train_step(tokens, answers):  # cause
        return learner.update(tokens, answers)

    batches = sentence_batches(260, [32] if trial.fixed else range(28, 33))
    with trial.step_tracer() as tracer:
        for tokens, answers in batches:
            with tracer.step():
                train_step(tokens, answers)  # cause
            trial.tick()


@job("eager_execution", HAS_TF2)
def function_left_eager(trial):
    learner = Learner(models.keras_mlp())

    def train_step(batch, answers):  # cause
        return learner.update(batch, answers)  # cause

    if trial.fixed:
        train_step = tf.function(train_step)
    with trial.step_tracer() as tracer:
        for batch, answers in data.dataset(200):
            with tracer.step():
                train_step(batch, answers)  # cause
            trial.tick()


@job(None, HAS_TF2)
def function_healthy(trial):
    learner = Learner(models.keras_convnet())
    train_step, test_step = tf.function(learner.update), tf.function(learner.loss)
    checkpoint, writer = tf.train.Checkpoint(model=learner.model), tf.summary.create_file_writer(trial.path("logs"))
    test_batch = data.digits(256)
    with trial.step_tracer() as tracer, writer.as_default():
        for step, (batch, answers) in enumerate(data.dataset(440, size=32), 1):
            with tracer.step():
                loss = train_step(batch, answers)
            trial.tick()
            if step % 50 == 0:
                tf.summary.scalar("loss", loss, step)
            if step % 150 == 0:
                tf.summary.scalar("test_loss", test_step(*test_batch), step)
                checkpoint.save(trial.path("model"))
