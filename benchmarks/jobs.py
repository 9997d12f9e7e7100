"""The training jobs that the benchmarks time."""

from __future__ import annotations

import gc
import os
import tempfile
import time
from typing import Any, Callable, NamedTuple

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow.compat.v1 as tf

OPS_PER_LAYER = 10
# Layers in a tower. A deep one keeps many tensors alive for the backward pass, which is what slows Timeline.
DEPTHS = {"deep": 1000, "wide": 10}


class Job(NamedTuple):
    graph: Any
    session: Any
    train_op: Any

    def monitored(self, hooks: list) -> Any:
        with self.graph.as_default():
            # Every contender starts at step 0, and so takes the same number of traces.
            tf.train.get_global_step().load(0, self.session)
            return tf.train.MonitoredSession(_Borrowed(self.session), hooks=hooks)

    def seconds(self, make_hooks, steps: int) -> float:
        """For `steps` steps after a first one, the final flush included."""
        with tempfile.TemporaryDirectory() as folder:
            with self.monitored(make_hooks(folder)) as monitored:
                monitored.run(self.train_op)
                gc.collect()
                start = time.perf_counter()
                for _ in range(steps):
                    monitored.run(self.train_op)
            seconds = time.perf_counter() - start
            tf.summary.FileWriterCache.clear()
        return seconds

    def traced_step(self) -> Any:
        """The RunMetadata of a warm step."""
        metadata, options = tf.RunMetadata(), tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
        for _ in range(2):
            self.session.run(self.train_op, options=options, run_metadata=metadata)
        return metadata


def build(ops: int, shape: str = "deep") -> Job:
    """Copies of one tower of small dense layers, each trained by gradient descent."""
    layers = min(DEPTHS[shape], ops // OPS_PER_LAYER)
    with tf.Graph().as_default() as tower:
        hidden = tf.random.uniform([16, 16])
        for layer in range(layers):
            with tf.name_scope(f"layer{layer}"):
                kernel = tf.Variable(tf.fill([16, 16], 0.01), use_resource=True)
                hidden = tf.sin(tf.tanh(tf.matmul(hidden, kernel)))
        tf.train.GradientDescentOptimizer(1e-6).minimize(tf.reduce_sum(hidden), name="train")
        tf.global_variables_initializer()
    with tf.Graph().as_default() as graph:
        # Importing is many times faster than building.
        towers = [
            tf.import_graph_def(tower.as_graph_def(), return_elements=["init", "train"], name=f"tower{number}")
            for number in range(ops // (layers * OPS_PER_LAYER))
        ]
        step = tf.train.create_global_step()
        train_op = tf.group([train for _, train in towers], tf.assign_add(step, 1))
        with tempfile.TemporaryDirectory() as folder:
            tf.train.ProfilerHook(1, output_dir=folder).begin()  # It adds an op to the graph.
            tf.summary.FileWriterCache.clear()
        session = tf.Session()
        session.run([step.initializer, [initializer for initializer, _ in towers]])
    return Job(graph, session, train_op)


def build_function(ops: int) -> Callable[[], object]:
    """One deep tower of the same layers, as a warm `tf.function`."""
    kernels = [tf.Variable(tf.fill([16, 16], 0.01)) for _ in range(ops // OPS_PER_LAYER)]

    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as tape:
            hidden = tf.random.uniform([16, 16])
            for layer, kernel in enumerate(kernels):
                with tf.name_scope(f"layer{layer}"):
                    hidden = tf.sin(tf.tanh(tf.matmul(hidden, kernel)))
            loss = tf.reduce_sum(hidden)
        for kernel, gradient in zip(kernels, tape.gradient(loss, kernels)):
            tf.raw_ops.ResourceApplyGradientDescent(var=kernel.handle, alpha=1e-6, delta=gradient)

    step()
    return step


class _Borrowed(tf.train.SessionCreator):
    """Lends one warm session to every contender, so that none pays for graph optimisation."""

    def __init__(self, session):
        self._session = session

    def create_session(self):
        self._session.close = lambda: None
        return self._session
