"""Jobs under Keras's `fit`."""

import numpy as np
import tensorflow as tf

from diagnosis_jobs import data, models
from diagnosis_jobs.trial import HAS_TF2, job


def compiled(model):
    model.compile("adam", cross_entropy())
    return model


def cross_entropy():
    return tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)


@job("slow_hook", HAS_TF2)
def keras_percentile_callback(trial):
    class WeightPercentiles(tf.keras.callbacks.Callback):  # cause
        def __init__(self, every_n_steps):
            super().__init__()
            self.every_n_steps, self.rows = every_n_steps, []

        def on_train_batch_end(self, batch, logs=None):  # cause
            if (batch + 1) % self.every_n_steps == 0:
                self.rows.append([np.percentile(weights, [5, 95]) for weights in self.model.get_weights()])  # cause

    percentiles = WeightPercentiles(100 if trial.fixed else 1)  # cause
    compiled(models.keras_mlp()).fit(data.dataset(150), verbose=0, callbacks=[*trial.callbacks(), percentiles])


@job("checkpoint_bound", HAS_TF2)
def keras_checkpoints(trial):
    model = compiled(models.keras_mlp())
    saver = tf.keras.callbacks.ModelCheckpoint(trial.path("m.keras"), save_freq=1000 if trial.fixed else 10)  # cause
    model.fit(data.dataset(285), verbose=0, callbacks=[*trial.callbacks(), saver])  # cause


@job("summary_bound", HAS_TF2)
def keras_histograms(trial):
    model = compiled(models.keras_mlp())
    board = tf.keras.callbacks.TensorBoard(trial.path("logs"), histogram_freq=0 if trial.fixed else 1)  # cause
    model.fit(data.dataset(), epochs=12, steps_per_epoch=15, verbose=0, callbacks=[*trial.callbacks(), board])  # cause


@job("evaluation_bound", HAS_TF2)
def keras_validation(trial):
    model, callbacks = compiled(models.keras_mlp()), trial.callbacks()
    train, test, every = data.dataset(30), data.dataset(100), 7 if trial.fixed else 1
    model.fit(train, epochs=7, validation_data=test, validation_freq=every, verbose=0, callbacks=callbacks)  # cause


@job("eager_execution", HAS_TF2)
def keras_run_eagerly(trial):
    model = models.keras_mlp()
    model.compile("adam", cross_entropy(), run_eagerly=not trial.fixed)  # cause
    model.fit(data.dataset(80, size=512), verbose=0, callbacks=trial.callbacks())  # cause


@job("stalls", HAS_TF2)
def keras_shuffle_refill(trial):
    model, epoch = compiled(models.keras_mlp()), data.SHARDS * data.BATCHES_PER_SHARD
    if trial.fixed:
        dataset = data.remote_shards().repeat().shuffle(epoch).prefetch(8)
    else:
        dataset = data.remote_shards().shuffle(epoch).prefetch(8).repeat()  # cause
    model.fit(dataset, epochs=5, steps_per_epoch=epoch, verbose=0, callbacks=trial.callbacks())  # cause


@job(None, HAS_TF2)
def keras_healthy_convnet(trial):
    saver = tf.keras.callbacks.ModelCheckpoint(trial.path("m.weights.h5"), save_weights_only=True)
    train, test, callbacks = data.dataset(170, size=32), data.dataset(4, size=32), [*trial.callbacks(), saver]
    compiled(models.keras_convnet()).fit(train, epochs=2, validation_data=test, verbose=0, callbacks=callbacks)


@job(None, HAS_TF2)
def keras_healthy_text(trial):
    tokens, answers = data.sentences(64 * 140, 48)
    callbacks = [*trial.callbacks(), tf.keras.callbacks.CSVLogger(trial.path("log.csv"))]
    compiled(models.keras_text_model()).fit(tokens, answers, batch_size=64, epochs=3, verbose=0, callbacks=callbacks)
