"""What profiling costs, beside TensorFlow's own tools, in one interleaved run.

python benchmarks/overhead.py [--ops 1000 10000 100000] [--rounds 7] [--traces 1000]
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import io
import logging
import os
import statistics
import tempfile
import time
import tracemalloc

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow.compat.v1 as tf
from tensorflow.python.client.timeline import Timeline

import profhooks
from profhooks.cli.main import main as run_command
from profhooks.recording.process import rss_bytes
from profhooks.trace import graph as graphs

PERIOD = 20
OPS_PER_LAYER = 10
# Timeline's memory view is quadratic, and takes minutes a trace past this.
LARGEST_FOR_SHOW_MEMORY = 20_000


def build(ops: int):
    """Copies of one tower of small dense layers, each trained by gradient descent."""
    layers = min(10, ops // OPS_PER_LAYER)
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
    return graph, session, train_op


class Borrowed(tf.train.SessionCreator):
    """Lends one warm session to every contender, so that none pays for graph optimisation."""

    def __init__(self, session):
        self._session = session

    def create_session(self):
        vars(self._session).pop("close", None)
        self._session.close = lambda: None
        return self._session


class BareTrace(tf.train.SessionRunHook):
    def begin(self):
        self._runs = 0

    def before_run(self, run_context):
        self._runs += 1
        if self._runs % PERIOD == 0:
            return tf.train.SessionRunArgs(None, options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE))
        return None


def time_job(graph, session, train_op, make_hooks, steps: int, warm_steps: int = 1) -> float:
    """Seconds for `steps` steps, the final flush included."""
    with tempfile.TemporaryDirectory() as folder, graph.as_default():
        gc.collect()
        # Every contender starts at step 0, and so takes the same number of traces.
        tf.train.get_global_step().load(0, session)
        with tf.train.MonitoredSession(Borrowed(session), hooks=make_hooks(folder)) as monitored:
            for _ in range(warm_steps):
                monitored.run(train_op)
            start = time.perf_counter()
            for _ in range(steps):
                monitored.run(train_op)
        seconds = time.perf_counter() - start
        tf.summary.FileWriterCache.clear()
    return seconds


def interleave(contenders: dict, rounds: int) -> dict:
    """The median of each contender's seconds. Of several rounds, the first is warm-up."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + (rounds > 1)):
        for name, measure in contenders.items():
            seconds[name].append(measure())
    return {name: statistics.median(values[-rounds:]) for name, values in seconds.items()}


def timed(work) -> float:
    gc.collect()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def row(label: str, value: str, target: str = "", is_met: bool = True) -> None:
    verdict = f"target {target}: {'met' if is_met else 'MISSED'}" if target else ""
    print(f"  {label:<52}{value:>14}  {verdict}".rstrip(), flush=True)


def tiny_step(rounds: int) -> None:
    print("An untraced tiny step")
    job, steps = build(OPS_PER_LAYER), 500
    hooks = {
        "no hook": lambda folder: [],
        "empty hook": lambda folder: [tf.train.SessionRunHook()],
        "TensorFlow's ProfilerHook": lambda folder: [tf.train.ProfilerHook(10**9, output_dir=folder)],
        "TraceHook": lambda folder: [profhooks.TraceHook(folder, every_n_steps=10**9)],
    }
    seconds = interleave(
        {name: lambda make=make: time_job(*job, make, steps, 100) for name, make in hooks.items()}, 5 * rounds
    )
    for name, value in seconds.items():
        row(name, f"{value / steps * 1e6:.0f} us")
    ratio = seconds["TraceHook"] / seconds["empty hook"]
    row("TraceHook / empty hook", f"{ratio:.2f}", "<= 1.10", ratio <= 1.10)
    if not tf.__version__.startswith("1."):
        tracer = profhooks.StepTracer(sinks=[print], every_n_steps=10**9)

        def loop():
            for _ in range(100_000):
                with tracer.step():
                    pass

        step_us = interleave({"": lambda: timed(loop)}, rounds)[""] * 10
        row("StepTracer.step()", f"{step_us:.1f} us", "< 5 us", step_us < 5)


def traced_job(job, ops: int, rounds: int) -> None:
    graph = job[0]
    row("one-off: describing the graph", f"{timed(lambda: graphs.describe(graph)) * 1e3:.0f} ms")
    periods = 4 if ops <= LARGEST_FOR_SHOW_MEMORY else 2
    hooks = {
        "no hook": lambda folder: [],
        "empty hook": lambda folder: [tf.train.SessionRunHook()],
        "bare FULL_TRACE (the floor)": lambda folder: [BareTrace()],
        "TraceHook, standard sinks": lambda folder: [profhooks.TraceHook(folder, every_n_steps=PERIOD)],
        "ProfilerHook": lambda folder: [tf.train.ProfilerHook(PERIOD, output_dir=folder)],
    }
    if ops <= LARGEST_FOR_SHOW_MEMORY:
        hooks["ProfilerHook, show_memory"] = lambda folder: [
            tf.train.ProfilerHook(PERIOD, output_dir=folder, show_memory=True)
        ]
    # Two lengths of job part what each trace costs from what a job pays once.
    contenders = {
        (name, count): lambda make=make, count=count: time_job(*job, make, count * PERIOD)
        for name, make in hooks.items()
        for count in ((periods, 1) if name.startswith("TraceHook") else (1,) if "memory" in name else (periods,))
    }
    seconds = interleave(contenders, rounds)
    per_period = {
        name: value / count for (name, count), value in seconds.items() if count == periods or "memory" in name
    }
    for name, value in per_period.items():
        row(f"{PERIOD} steps: {name}", f"{value * 1e3:.0f} ms")
    ours, floor, bare = (per_period[name] for name in list(hooks)[3:0:-1])
    short, long = (seconds["TraceHook, standard sinks", count] for count in (1, periods))
    marginal = (long - short) / (periods - 1)
    row("one-off, within that: graph files, closing summary", f"{(short - marginal) * 1e3:.0f} ms")
    row(f"job of {periods} traces / floor", f"{ours / floor:.2f}", "<= 1.25", ours / floor <= 1.25)
    row("each further trace / floor", f"{marginal / floor:.2f}")
    for name, least in (("ProfilerHook", 3), ("ProfilerHook, show_memory", 20)):
        if name in per_period:
            ratio = (per_period[name] - bare) / (ours - bare)
            row(f"time lost: {name} / ours", f"{ratio:.1f}", f">= {least}", ratio >= least)


def conversion(metadata, rounds: int) -> None:
    sizes = {}

    def convert(name, work):
        return timed(lambda: sizes.__setitem__(name, len(work())))

    def theirs():
        copy = tf.RunMetadata.FromString(metadata.SerializeToString())
        return convert("Timeline", lambda: Timeline(copy.step_stats).generate_chrome_trace_format(show_memory=True))

    seconds = interleave(
        {
            "ours": lambda: convert("ours", lambda: profhooks.chrome_trace(profhooks.Trace(metadata))),
            "Timeline": theirs,
        },
        min(rounds, 3),
    )
    for name in seconds:
        row(f"Chrome conversion: {name}, {sizes[name] / 1e6:.1f} MB", f"{seconds[name] * 1e3:.0f} ms")
    speed, size = seconds["Timeline"] / seconds["ours"], sizes["ours"] / sizes["Timeline"]
    row("Timeline's time / ours", f"{speed:.1f}", ">= 20", speed >= 20)
    row("our size / Timeline's", f"{size:.3f}", "<= 0.25", size <= 0.25)


def sinks_and_commands(metadata, graph, rounds: int) -> dict:
    """Seconds and peak bytes of Python memory for each, on one trace."""
    costs = {}
    with tempfile.TemporaryDirectory() as folder:
        saved, output = os.path.join(folder, "saved"), os.path.join(folder, "output")
        profhooks.RunMetadataSink(saved)(profhooks.Trace(metadata, 1, graph))
        works = {
            name: lambda name=name: getattr(profhooks, name)(output)(profhooks.Trace(metadata, 1, graph))
            for name in ("ChromeTraceSink", "SummarySink", "MemoryPeakSink", "RunMetadataSink")
        }
        extras = {"chrome": ["-o", output + ".json"], "report": ["-o", output + ".html"], "diff": [saved]}
        for name in ("summary", "memory", "chrome", "diff", "report"):
            works[f"profhooks {name}"] = lambda name=name: run_command([name, saved, *extras.get(name, [])])
        for name, work in works.items():
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                seconds = min(timed(work) for _ in range(rounds))
                tracemalloc.start()
                work()
                costs[name] = seconds, tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
    return costs


def long_job(traces: int) -> None:
    graph, session, train_op = build(1000)
    resident = []
    with tempfile.TemporaryDirectory() as folder, graph.as_default():
        hook = profhooks.TraceHook(
            folder, every_n_steps=5, keep_last=3, max_queued_traces=2, sinks=[lambda _: resident.append(rss_bytes())]
        )
        with tf.train.MonitoredSession(Borrowed(session), hooks=[hook]) as monitored:
            while len(resident) < traces:
                monitored.run(train_op)
    fifth = traces // 5
    early, late = statistics.median(resident[fifth : 2 * fifth]), statistics.median(resident[-fifth:])
    print(f"{traces} traces in one job")
    row("resident set, last fifth / second fifth", f"{late / early:.3f}", "<= 1.01", late / early <= 1.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, nargs="*", default=[1000, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--no-commands", action="store_true", help="leave out each sink's and command's growth")
    parser.add_argument("--traces", type=int, default=1000, help="length of the long job; 0 skips it")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    tf.disable_eager_execution()
    print(f"TensorFlow {tf.__version__}, {os.cpu_count()} cores")
    if arguments.rounds > 1:  # One round of so short a step is all noise.
        tiny_step(arguments.rounds)
    previous = None
    for ops in arguments.ops:
        job = graph, session, train_op = build(ops)
        metadata = tf.RunMetadata()
        for _ in range(2):
            session.run(train_op, options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), run_metadata=metadata)
        count = len(profhooks.analyze_time(profhooks.Trace(metadata)).ops)
        print(f"A step of {count:,} ops")
        is_small = ops <= LARGEST_FOR_SHOW_MEMORY
        traced_job(job, ops, arguments.rounds if is_small else 1)
        if is_small:
            conversion(metadata, arguments.rounds)
        if arguments.no_commands:
            continue
        costs = sinks_and_commands(metadata, graph, 3 if is_small else 1)
        for name, (seconds, _) in costs.items():
            if previous:
                scale = 10 * previous[0] / count
                growth = [scale * now / before for now, before in zip(costs[name], previous[1][name])]
                label = f"{name}, {seconds * 1e3:.0f} ms: time, memory for 10x ops"
                row(label, "{:.1f}, {:.1f}".format(*growth), "<= 13", max(growth) <= 13)
            else:
                row(name, f"{seconds * 1e3:.0f} ms")
        previous = count, costs
    if arguments.traces:
        long_job(arguments.traces)


if __name__ == "__main__":
    main()
