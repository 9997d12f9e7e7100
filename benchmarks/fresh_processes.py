"""Records each model at each batch size in a fresh process on one thread. `accuracy.py` compares the results."""

from __future__ import annotations

import multiprocessing
import pathlib

import keras
import tensorflow as tf

import profhooks

WARM_STEPS = 4


def allocator_peak(step) -> int:
    """The allocator's own figure, over warm steps that are not traced."""
    for _ in range(WARM_STEPS):
        step()
    tf.config.experimental.reset_memory_stats("CPU:0")
    for _ in range(WARM_STEPS):
        step()
    return tf.config.experimental.get_memory_info("CPU:0")["peak"]


def record_session(model, batch_size: int, sink) -> int:
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    with tf.Graph().as_default():
        train_op, feeds = model(batch_size)
        with tf.compat.v1.Session(config=config) as session:
            session.run(tf.compat.v1.global_variables_initializer())
            peak_bytes = allocator_peak(lambda: session.run(train_op, feeds))
            with profhooks.capture() as traces:
                session.run(train_op, feeds)
    sink(traces[0])
    return peak_bytes


def record_keras(model, batch_size: int, sink) -> int:
    network, *batch = model(batch_size)
    examples, labels = map(tf.constant, batch)
    optimizer = keras.optimizers.Adam()

    @tf.function
    def train(examples, labels):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(network(examples, training=True) - labels))
        optimizer.apply_gradients(zip(tape.gradient(loss, network.trainable_weights), network.trainable_weights))

    peak_bytes = allocator_peak(lambda: train(examples, labels))
    with profhooks.StepTracer(sinks=[sink], at_steps=[2]) as tracer:
        for _ in range(3):
            with tracer.step():
                train(examples, labels)
    return peak_bytes


def _record(model, batch_size: int, folder: pathlib.Path) -> None:
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    record = record_keras if model.__name__.startswith("keras") else record_session
    peak_bytes = record(model, batch_size, profhooks.RunMetadataSink(folder / "trace"))
    (folder / "peak_bytes").write_text(str(peak_bytes))


def recorded(model, batch_size: int, folder: pathlib.Path) -> tuple[profhooks.Trace, int]:
    """A warm step's trace and the allocator's peak, from `folder` if it has them.

    The process is forked, which saves importing TensorFlow again, so the caller must not have run an op.
    """
    if not (folder / "peak_bytes").exists():
        process = multiprocessing.get_context("fork").Process(target=_record, args=(model, batch_size, folder))
        process.start()
        process.join()
        if process.exitcode:
            raise RuntimeError(f"recording {folder} failed")
    return profhooks.load(folder / "trace")[-1], int((folder / "peak_bytes").read_text())
