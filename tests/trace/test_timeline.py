"""Timelines are made by TensorFlow's own `Timeline`, and must tell the same as the step stats that it drew."""

import gzip
import json
from collections import Counter

import pytest
import support
import synthetic
import tensorflow.compat.v1 as tf
from hypothesis import given
from hypothesis import strategies as st
from synthetic import CPU, TASK, op, row
from tensorflow.python.client.timeline import Timeline

import profhooks
from profhooks.render.chrome import merged_chrome_trace
from profhooks.storage import timelines
from profhooks.trace.rows import COPY, KERNEL, OP


def drawn(trace, **options):
    step_stats = tf.RunMetadata.FromString(trace.serialized()).step_stats
    return Timeline(step_stats).generate_chrome_trace_format(**options)


def read(folder, text, name="timeline.json"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return profhooks.load(folder / name)


def work(trace):
    """Each op, kernel and copy, with its place and time. `Timeline` drops some of the names of copies."""
    return Counter(
        (r.kind, r.device, r.start_us - trace.table.start_us, r.duration_us, r.kind != COPY and (r.name, r.type))
        for r in trace.table.rows
        if r.kind in (OP, KERNEL, COPY)
    )


def gpu_step(layout, number=0):
    """Later steps come later, and their first op takes longer."""
    rows = synthetic.gpu_rows(layout)
    rows[CPU].insert(0, op("_SOURCE", -9, 1 + number, "NoOp"))
    rows[synthetic.GPU].insert(0, op("_SOURCE", -2, 1, "NoOp"))
    metadata = synthetic.metadata(rows)
    for device in metadata.step_stats.dev_stats:
        for node in device.node_stats:
            node.all_start_micros += number * 7200
    return profhooks.Trace(metadata, number)


@pytest.mark.parametrize("write", [drawn, profhooks.chrome_trace])
def test_real_step_stats_and_their_timelines_agree(tmp_path, write):
    paths = [path for path in support.real_traces().iterdir() if "layout" in path.name or "cpu" in path.name]
    assert len(paths) >= 12
    for path in paths:
        (trace,) = profhooks.load(path)
        (timeline,) = read(tmp_path, write(trace, show_memory=True))
        assert work(timeline) == work(trace), path.name
        assert work(profhooks.Trace(timeline.run_metadata)) == work(trace), path.name
        ours, theirs = profhooks.analyze_time(timeline), profhooks.analyze_time(trace)
        assert (ours.wall_us, ours.critical_path.ops) == (theirs.wall_us, theirs.critical_path.ops), path.name
        assert [(o.name, o.total_us) for o in ours.ops] == [(o.name, o.total_us) for o in theirs.ops], path.name
        assert ours.flops == (theirs.flops if write is drawn else None), path.name


def test_real_timelines_give_the_counted_values():
    expected = json.loads((support.real_profiles() / "expected.json").read_text())
    for name in ("timeline_gpu.json", "timeline_five_steps.json"):
        traces = profhooks.load(support.real_profiles() / name)
        kernels = [r for r in traces[0].table.rows if r.kind == KERNEL]
        found = {
            "traces": len(traces),
            "gpu_kernels": len(kernels),
            "gpu_kernel_us": sum(kernel.duration_us for kernel in kernels),
            "slowest_gpu_op": profhooks.analyze_time(traces[0]).ops[0].name,
        }
        assert {key: found[key] for key in expected[name]} == expected[name]


@pytest.mark.parametrize("show_memory", [False, True])
@pytest.mark.parametrize("show_dataflow", [False, True])
def test_a_live_step_with_a_loop_and_a_function(tmp_path, graph, show_memory, show_dataflow):
    square = tf.function(lambda x: x @ x, autograph=False)
    looped = tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x @ x), [0, tf.random.normal([8, 8])])[1]
    trace = support.trace_of(square(looped), config=support.unoptimised())
    (timeline,) = read(tmp_path, drawn(trace, show_memory=show_memory, show_dataflow=show_dataflow))
    assert work(timeline) == work(trace)
    ours, theirs = profhooks.analyze_time(timeline), profhooks.analyze_time(trace)
    assert theirs.flops and ours.flops == (theirs.flops if show_memory else None)
    memory = profhooks.analyze_memory(timeline)
    assert all(allocator.peak_bytes is None for allocator in memory.allocators) and "unknown" in memory.warnings[0]
    # `Timeline` numbers outputs by position, so a Switch's one live output is always its first.
    outputs = profhooks.analyze_memory(trace).outputs if show_memory else ()
    assert Counter(out._replace(slot=0) for out in memory.outputs) == Counter(out._replace(slot=0) for out in outputs)


def test_the_commands_work_and_what_is_missing_is_unknown(tmp_path, command):
    for number in (0, 1):
        (tmp_path / f"{number}.json").write_text(drawn(gpu_step("a", number)))
    before, after = tmp_path / "0.json", tmp_path / "1.json"
    (time,) = map(profhooks.analyze_time, profhooks.load(before))
    assert ([transfer.bytes for transfer in time.transfers], time.flops, time.parameters) == ([None], None, None)
    for arguments in (["summary", before], ["diff", before, after], ["memory", tmp_path]):
        assert command(*arguments)[0] == command(*arguments, "--json")[0] == 0
    assert command("report", tmp_path, "-o", tmp_path / "report.html")[0] == 0
    assert "conv" in (tmp_path / "report.html").read_text()


def test_a_gpu_that_was_not_watched_stays_unknown(tmp_path):
    (trace,) = profhooks.load(support.real_profiles() / "keras_no_cupti.xplane.pb")
    (timeline,) = read(tmp_path, profhooks.chrome_trace(trace))
    assert work(timeline) == work(trace) and profhooks.analyze_time(timeline).gpu_kernel_us is None


SAVED = {
    "gzipped": lambda text: gzip.compress(text.encode()),
    "utf-16 and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "encoded twice": json.dumps,
    "sorted keys": lambda text: json.dumps(json.loads(text), sort_keys=True),
    "bare list": lambda text: json.dumps(json.loads(text)["traceEvents"]),
    "names last": lambda text: json.dumps(sorted(json.loads(text)["traceEvents"], key=lambda e: e["ph"] == "M")),
}


@pytest.mark.parametrize("write", [drawn, profhooks.chrome_trace])
@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_reads_the_same(tmp_path, form, write):
    trace = gpu_step("b")
    assert list(map(work, read(tmp_path, SAVED[form](write(trace))))) == [work(trace)]


def appended(documents):
    later = [event for events in documents[1:] for event in events if "ts" in event]
    return documents[0] + later


MERGED = {
    "appended": lambda documents: json.dumps({"traceEvents": appended(documents)}),
    "in time order": lambda documents: json.dumps(sorted(appended(documents), key=lambda e: e.get("ts", 0))),
    "with their names": lambda documents: json.dumps({"traceEvents": sum(documents, [])}),
    "one after another": lambda documents: "\n".join(json.dumps({"traceEvents": each}) for each in documents),
    "listed": lambda documents: json.dumps([{"traceEvents": each} for each in documents]),
}


@pytest.mark.parametrize("layout", ["a", "b"])
@pytest.mark.parametrize("form", MERGED)
def test_merged_steps_come_apart(tmp_path, form, layout):
    steps = [gpu_step(layout, number) for number in range(3)]
    text = MERGED[form]([json.loads(drawn(step))["traceEvents"] for step in steps])
    assert list(map(work, read(tmp_path, text))) == list(map(work, steps))


def test_a_function_does_not_start_a_step(tmp_path):
    rows = [op("_SOURCE", 0, 1), op("call", 5, 20, "PartitionedCall"), op("_SOURCE", 7, 1), op("inner", 9, 5)]
    assert len(read(tmp_path, drawn(synthetic.trace(rows)))) == 1


def test_our_merged_timeline_keeps_steps_tasks_and_fetches(tmp_path):
    rows = synthetic.gpu_rows("a")
    traces = [synthetic.trace(rows, 7, fetches=("loss", "train"), task=f"worker:{index}") for index in (0, 1)]
    loaded = read(tmp_path, merged_chrome_trace(traces))
    assert [(repr(each), work(each)) for each in loaded] == [(repr(each), work(each)) for each in traces]
    assert [transfer.bytes for transfer in profhooks.analyze_time(loaded[0]).transfers] == [4096]


@pytest.mark.parametrize(
    "name, step, task",
    [("timeline-30.json", 30, None), ("timeline-3-ps-1.2.json", 3, "ps:1"), ("a_02_step_1.json", 1, None)],
)
def test_the_file_name_gives_the_step(tmp_path, name, step, task):
    assert [(trace.step, trace.task) for trace in read(tmp_path, drawn(gpu_step("a")), name)] == [(step, task)]


def test_a_step_counts_once_in_all_its_forms(tmp_path, warnings_logged):
    steps = [gpu_step("a", number) for number in range(3)]
    synthetic.save(tmp_path / "z", steps[:1])
    for step in steps:
        profhooks.ChromeTraceSink(tmp_path / "ours", gzip=True)(step)
        (tmp_path / f"timeline-{step.step}.json").write_text(drawn(step))
    (tmp_path / "all.json").write_text(merged_chrome_trace(steps))
    loaded = profhooks.load(tmp_path)
    assert list(map(work, loaded)) == list(map(work, steps)) and not warnings_logged()
    assert loaded[0].run_metadata == steps[0].run_metadata


@pytest.mark.parametrize(
    "hook",
    [
        lambda folder: tf.train.ProfilerHook(save_steps=2, output_dir=folder, show_memory=True),
        lambda folder: profhooks.ProfilerHook(save_steps=2, output_dir=folder),
        lambda folder: profhooks.TraceHook(folder, at_steps=[2, 4]),
    ],
    ids=["TensorFlow's", "drop-in", "TraceHook"],
)
def test_a_hooks_timelines_are_not_parsed_beside_their_traces(tmp_path, monkeypatch, hook):
    with tf.Graph().as_default():
        made = hook(str(tmp_path))
    support.train([made], 6)
    tf.summary.FileWriterCache.clear()
    saved = list(tmp_path.glob("timeline-*.json"))
    assert len(saved) >= 2 and all(len(profhooks.load(path)) == 1 for path in saved)
    monkeypatch.delattr(timelines, "read_parts")
    assert len(profhooks.load(tmp_path)) == len(saved)


@given(own=st.booleans(), position=st.integers(0, 10**5), byte=st.sampled_from(b'09-e."{[x\\ '))
def test_damage_never_gives_a_traceback(tmp_path, command, own, position, byte):
    data = bytearray(json.dumps(json.loads((profhooks.chrome_trace if own else drawn)(gpu_step("a")))).encode())
    data[position % len(data)] = byte
    (tmp_path / "input").write_bytes(data)
    assert {command(name, tmp_path / "input", "--json")[0] for name in ("summary", "memory")} in ({0}, {2})


@pytest.mark.parametrize("as_timeline", [False, True])
@pytest.mark.parametrize("ordinals", [[3], [1, 0], [1, 2], [0, 1]])
def test_a_gpu_is_one_device_under_visible_device_list(tmp_path, ordinals, as_timeline):
    rows = {}
    for index, ordinal in enumerate(ordinals):
        rows[f"{TASK}/device:GPU:{index}"] = [op(f"tower{index}", 0, 5, "MatMul")]
        rows[f"/device:GPU:{ordinal}/stream:all"] = [row(f"tower{index}:MatMul", 10, 100 + index)]
        rows[f"/device:GPU:{ordinal}/memcpy"] = [row("edge_1_x:MEMCPYHtoD", 1, 2 + index)]
    trace = synthetic.trace(rows)
    (trace,) = read(tmp_path, drawn(trace)) if as_timeline else [trace]
    assert {(r.device, r.kind, r.duration_us) for r in trace.table.rows} == {
        (f"{TASK}/device:GPU:{index}", *expected)
        for index in range(len(ordinals))
        for expected in [(OP, 5), (KERNEL, 100 + index), (COPY, 2 + index)]
    }
