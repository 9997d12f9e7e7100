"""Describes the public surface as lists of facts, using public names only. `surface.json` holds those of 0.1.0.

A later release may add facts, but must not lose one. To pin a release, run this file with that release installed.
"""

import contextlib
import csv
import inspect
import io
import json
import re
import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

from absl import flags
from tensorboard.compat.proto import config_pb2

import profhooks

PINNED = Path(__file__).resolve().with_name("surface.json")
DATA = PINNED.parent.parent / "data"
SESSION, STEP_TRACER, TEXT = DATA / "format_1", DATA / "format_1_step_tracer", DATA / "format_1_text"

# Results carry these for the package's own use. They are in neither the docs nor the JSON.
INTERNAL_ATTRIBUTES = {"symptoms", "run_indexes"}
# These are whole only when the number of traces is odd.
MEDIANS = (".median_us", ".old", ".new", ".change", ".groups[].untraced_step_us")
METHODS = {
    "TraceHook": ["begin", "after_create_session", "before_run", "after_run", "end", "close"],
    "ProfilerHook": ["begin", "after_create_session", "before_run", "after_run", "end", "close"],
    "MemoryStatsHook": ["begin", "after_create_session", "before_run", "after_run", "end", "close"],
    "StepTracer": ["step", "close"],
    "KerasCallback": ["close"],
    "HtmlReportSink": ["flush"],
    "SummarySink": ["flush"],
}


def command(*arguments):
    """Runs `python -m profhooks ...` in this process, and gives its status, output and errors."""
    output, errors, status = io.StringIO(), io.StringIO(), 0
    argv = mock.patch.object(sys, "argv", ["profhooks", *map(str, arguments)])
    with argv, contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            runpy.run_module("profhooks", run_name="__main__")
        except SystemExit as stop:
            status = stop.code or 0
    return status, output.getvalue(), errors.getvalue()


def printed(*arguments):
    status, output, errors = command(*arguments)
    assert status in (0, 1), errors
    return output


def gpu_trace(step, kernel_us=2000, last_op="relu"):
    """A step that waits for a copy, runs two kernels and holds 4,096 bytes."""
    start_us = 1_600_000_000_000_000

    def row(name, label, offset_us, duration_us, **more):
        times = {"all_start_micros": start_us + offset_us, "all_end_rel_micros": duration_us}
        return {"node_name": name, "timeline_label": label, "op_end_rel_micros": duration_us, **times, **more}

    records = [{"alloc_micros": start_us + 25, "alloc_bytes": 4096}]
    memory = [{"allocator_name": "GPU_0_bfc", "allocator_bytes_in_use": 8192, "allocation_records": records}]
    copies = [row("edge_3_x:MEMCPYHtoD", "MEMCPYHtoD 4096 bytes (Pinned to Device)", 100, 3000)]
    kernels = [row("net/conv:Conv2D", "", 3100, kernel_us), row(f"{last_op}:Relu", "", 3100 + kernel_us, 1000)]
    devices = {
        "/job:localhost/replica:0/task:0/device:GPU:0": [
            row("net/conv", "net/conv = Conv2D(x/_1)", 20, 30, memory=memory),
            row(last_op, f"{last_op} = Relu(net/conv)", 50, 10),
        ],
        "/device:GPU:0/stream:7": copies + kernels,
        "/device:GPU:0/stream:all": kernels,
        "/device:GPU:0/memcpy": copies,
    }
    stats = [{"device": name, "node_stats": rows} for name, rows in devices.items()]
    return profhooks.Trace(config_pb2.RunMetadata(step_stats={"dev_stats": stats}), step)


def write_inputs(folder):
    """Writes what the stored samples lack: GPU steps, slower ones, a leak, and a saved graph."""
    for step in range(3):
        profhooks.RunMetadataSink(folder / "fast")(gpu_trace(step))
        profhooks.RunMetadataSink(folder / "slow")(gpu_trace(step, kernel_us=9000, last_op="other"))
    record = json.loads((SESSION / "allocator-stats.jsonl").read_text().splitlines()[0])
    records = [dict(record, step=step, unix_time_secs=step, rss_bytes=step * 2**24) for step in range(1, 21)]
    (folder / "leak").mkdir()
    (folder / "leak" / "allocator-stats.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))

    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default():
        model()
        tf.train.export_meta_graph(str(folder / "model.meta"))
    return folder


def model():
    """Gives the input and the train op of a small model in the default graph."""
    import tensorflow.compat.v1 as tf

    x = tf.placeholder(tf.float32, [None, 64], name="x")
    weights = tf.Variable(tf.ones([64, 64]), name="weights")
    loss = tf.reduce_sum(tf.square(tf.matmul(x, weights)))
    return x, tf.train.GradientDescentOptimizer(1e-9).minimize(loss, tf.train.get_or_create_global_step(), name="train")


def _scalar_facts(path, value):
    """An unknown value may become known, and a fraction may turn out whole, so those pin less."""
    if value is None:
        return {path}
    if path.endswith(MEDIANS):
        value = value * 1.0
    kinds = {bool: ["bool"], int: ["number", "integer"], float: ["number"], str: ["string"]}
    return {path, *(f"{path}: {kind}" for kind in next(v for k, v in kinds.items() if isinstance(value, k)))}


def json_facts(value, path=""):
    if isinstance(value, list):
        return {f"{path}: list"}.union(*(json_facts(item, f"{path}[]") for item in value))
    if isinstance(value, dict):
        return {f"{path}: object"}.union(*(json_facts(item, f"{path}.{key}") for key, item in value.items()))
    return _scalar_facts(path, value)


def attribute_facts(value, path):
    if value is None or isinstance(value, (bool, int, float, str)):
        return _scalar_facts(path, value)
    if inspect.ismethod(value):
        return signature_facts(value, path)
    if isinstance(value, dict):
        return {f"{path}: dict"}.union(*(attribute_facts(item, f"{path}[]") for item in value.values()))
    if isinstance(value, (tuple, list)) and not hasattr(value, "_fields"):
        return {f"{path}: {type(value).__name__}"}.union(*(attribute_facts(item, f"{path}[]") for item in value))
    if isinstance(value, tuple):
        facts = {f"{path}[{index}] is {name}" for index, name in enumerate(value._fields)}
        names = value._fields
    else:
        facts = set()
        names = [name for name in dir(value) if name[0] != "_" or name == "_repr_html_"]
    kept = [name for name in names if name not in INTERNAL_ATTRIBUTES]
    return facts.union(*(attribute_facts(getattr(value, name), f"{path}.{name}") for name in kept))


def signature_facts(function, path):
    """Options behind `**keywords` are not seen here; test_released_programs.py passes each of them."""
    parameters = inspect.signature(function.__init__ if inspect.isclass(function) else function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name != "self"]
    facts = {f"{path} requires ({', '.join(p.name for p in named if p.default is p.empty)})"}
    for index, parameter in enumerate(named):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            facts.add(f"{path} argument {index} is {parameter.name}")
        if parameter.default is not parameter.empty:
            is_plain = parameter.default is None or isinstance(parameter.default, (int, float, str))
            facts.add(f"{path} takes {parameter.name}={repr(parameter.default) if is_plain else '...'}")
    return facts


def exports(inputs):
    facts = set()
    for module in (profhooks, profhooks.flags, profhooks.memory_util):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            facts.add(path)
            if callable(value) and value is not profhooks.TraceError:
                facts |= signature_facts(value, path)
            for method in METHODS.get(name, ()):
                facts |= signature_facts(getattr(value, method), f"{path}.{method}")
    return facts


def absl_flags(inputs):
    values = flags.FlagValues()
    profhooks.flags.define_flags(values)
    return {f"--{name}: {values[name].flag_type()} = {values[name].default!r}" for name in values}


def results(inputs):
    import tensorflow.compat.v1 as tf

    small, large = profhooks.load(TEXT)
    fit = profhooks.fit_memory({128: small, 256: large})
    with tf.Graph().as_default():
        estimate = profhooks.estimate_memory(model()[1], 256, trace=large)
    facts = attribute_facts(fit, "fit") | attribute_facts(fit.at_peak(512), "fit.at_peak()")
    facts |= attribute_facts(estimate, "estimate")
    for trace in (large, gpu_trace(1), *profhooks.load(SESSION)):
        facts |= attribute_facts(profhooks.analyze_time(trace), "time")
        facts |= attribute_facts(profhooks.analyze_memory(trace), "memory")
    return facts


def _json_of(*commands):
    return set().union(*(json_facts(json.loads(printed(*arguments, "--json"))) for arguments in commands))


def summary_json(inputs):
    return _json_of(*(["summary", path] for path in (SESSION, STEP_TRACER, TEXT, inputs / "fast")))


def memory_json(inputs):
    return _json_of(*(["memory", path] for path in (SESSION, STEP_TRACER, TEXT, inputs / "fast", inputs / "leak")))


def diff_json(inputs):
    fast, slow = inputs / "fast", inputs / "slow"
    return _json_of(["diff", fast, slow, "--max-time-increase", 10], ["diff", TEXT / "trace-2.pbtxt", TEXT])


def predict_fit_json(inputs):
    return _json_of(["predict", TEXT, "--budget", "16MiB"])


def predict_estimate_json(inputs):
    return _json_of(["predict", inputs / "model.meta", "--batch-size", 256, "--trace", TEXT])


def csv_headers(inputs):
    facts = set()
    for name, groupings in (("summary", ["op", "type", "scope", "phase"]), ("memory", ["op", "role", "scope"])):
        for options in ([], *(["--by", grouping] for grouping in groupings)):
            header, *rows = csv.reader(io.StringIO(printed(name, TEXT, "--csv", *options)))
            assert rows and all(len(row) == len(header) for row in rows)
            facts |= {f"{' '.join([name, *options])}: column {i} is {column}" for i, column in enumerate(header)}
    return facts


def stored_records(inputs):
    """What a job writes today, which users' own scripts read."""
    import numpy as np
    import tensorflow.compat.v1 as tf

    folder = Path(tempfile.mkdtemp(dir=inputs))
    hooks = [profhooks.TraceHook(folder, at_steps=[3], batch_size=4), profhooks.MemoryStatsHook(folder, 2)]
    with tf.Graph().as_default():
        x, train = model()
        with tf.train.MonitoredTrainingSession(hooks=hooks) as session:
            for _ in range(5):
                session.run(train, {x: np.ones([4, 64])})
    for hook in hooks:
        hook.close()
    facts = set()
    for pattern in ("trace-3.info.json", "graph-*.info.json", "memory.jsonl", "allocator-stats.jsonl"):
        for path in folder.glob(pattern):
            lines = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
            for record in map(json.loads, lines):
                if "sources" in record:  # Its keys are the user's lines.
                    record["sources"] = {"<line>": next(iter(record["sources"].values()))}
                facts |= json_facts(record, pattern)
    patterns = ("trace-3.pb", "graph-*.pb", "timeline-3.json", "tensorboard/*/events.out.tfevents.*")
    facts |= {pattern for pattern in patterns if any(folder.glob(pattern))}
    for path in folder.glob("tensorboard/*/*"):
        for event in tf.train.summary_iterator(str(path)):
            tags = [re.sub("bytes/.+", "bytes/<allocator>", value.tag) for value in event.summary.value]
            facts |= {f"TensorBoard has {name}" for name in (event.WhichOneof("what"), *tags)}
    # Whether these are known depends on TensorFlow's version, its allocator and the system.
    optional = ("bytes_in_use:", "resident_bytes:", "rss_bytes:")
    return {fact for fact in facts if not any(name in fact for name in optional)}


PARTS = {
    part.__name__: part
    for part in (
        exports,
        absl_flags,
        results,
        summary_json,
        memory_json,
        diff_json,
        predict_fit_json,
        predict_estimate_json,
        csv_headers,
        stored_records,
    )
}


def _without_implied(facts):
    """A fact such as "x: integer" says "x" and "x: number" too, so the file need not."""
    implied = {fact.partition(": ")[0] for fact in facts if ": " in fact}
    implied |= {fact.replace(": integer", ": number") for fact in facts if fact.endswith(": integer")}
    return sorted(facts - implied)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        written = write_inputs(Path(scratch))
        surface = {name: _without_implied(part(written)) for name, part in PARTS.items()}
    PINNED.write_text(json.dumps(surface, indent=0) + "\n")
