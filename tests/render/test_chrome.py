import json

import models
import support
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from synthetic import op

import profhooks

ARROWS = """select json_group_array(json_array(
    extract_arg(a.arg_set_id, 'args.name'), extract_arg(b.arg_set_id, 'args.name')))
    from flow join slice a on a.id = slice_out join slice b on b.id = slice_in"""


def written(tmp_path, trace):
    path = tmp_path / "timeline.json"
    path.write_text(profhooks.chrome_trace(trace))
    return path


def test_perfetto_shows_every_op_of_a_real_step(tmp_path, graph):
    train_op, feeds = models.while_loop()
    trace = support.trace_of(train_op, feeds(8))
    before = trace.run_metadata.SerializeToString()
    path = written(tmp_path, trace)
    events = json.loads(path.read_text())["traceEvents"]
    ops = [
        node.node_name
        for row in trace.run_metadata.step_stats.dev_stats
        if "/job:" in row.device
        for node in row.node_stats
    ]
    assert sorted(event["args"]["name"] for event in events if event.get("cat") == "Op") == sorted(ops)
    shown = support.perfetto(path)
    assert shown["flows"] == sum(event["ph"] == "s" for event in events) > 100
    peak_bytes = profhooks.analyze_memory(trace).allocators[0].step_peak_bytes
    assert support.perfetto(path, "select max(value) from counter") == peak_bytes
    assert trace.run_metadata.SerializeToString() == before


def test_arrows_join_the_right_ops_when_slices_touch_overlap_or_are_empty(tmp_path):
    rows = [
        op("a", 0, 5),
        op("b", 5, 0, inputs=["a"]),
        op("c", 5, 4, inputs=["b:1"]),
        op('d"\\é', 3, 6, inputs=["a/_7"]),
        op("e", 9, 2, inputs=["c", "^b", "missing"]),
    ]
    arrows = support.perfetto(written(tmp_path, synthetic.trace(rows)), ARROWS)
    assert sorted(arrows) == [["a", "b"], ["a", 'd"\\é'], ["b", "c"], ["c", "e"]]


def test_perfetto_imports_the_real_traces_merged(tmp_path, command):
    assert command("chrome", support.real_traces(), "-o", tmp_path / "all.json.gz")[0] == 0
    shown = support.perfetto(tmp_path / "all.json.gz")
    assert shown["slices_shown"] == shown["slices_written"] > 2000 and shown["span_us"] < 20 * 10**6


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 10)), max_size=30))
def test_slices_on_one_thread_never_overlap(spans):
    trace = synthetic.trace([op(f"op{n}", *span) for n, span in enumerate(spans)])
    slices = sorted(
        (e["tid"], e["ts"], e["dur"])
        for e in json.loads(profhooks.chrome_trace(trace))["traceEvents"]
        if e["ph"] == "X"
    )
    assert len(slices) == len(spans)
    assert all(a[0] != b[0] or a[1] + a[2] <= b[1] for a, b in zip(slices, slices[1:]))
