import json

import pytest
import support
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from synthetic import EPOCH_US, op, row

import profhooks
from profhooks.trace.devices import is_gpu
from profhooks.trace.step_stats.decode import parse_label


def test_real_traces_give_their_known_answers():
    folder = support.real_traces()
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        if not expected["traces"]:
            with pytest.raises(profhooks.TraceError, match="no traced run"):
                profhooks.load(folder / name)
            continue
        (trace,) = profhooks.load(folder / name)
        time = profhooks.analyze_time(trace)
        assert (time.gpu_kernels, time.gpu_kernel_us) == (expected["gpu_kernels"], expected["gpu_kernel_us"]), name
        assert sum(op.total_us for op in time.ops if is_gpu(op.device)) == expected["gpu_kernel_us"], name
        assert (time.critical_path.total_us or 0) <= time.wall_us < 10**7, name
        peaks = {allocator.name: allocator.peak_bytes for allocator in profhooks.analyze_memory(trace).allocators}
        for allocator, least in expected["peak_bytes_at_least"].items():
            assert least <= peaks[allocator] <= 1.25 * least + 2**20, (name, allocator)


@pytest.mark.parametrize("layout", "ab")
@pytest.mark.parametrize("base_us", [EPOCH_US, EPOCH_US + 2**64 // 1000, 0], ids=["epoch", "wrapped", "zero"])
def test_gpu_kernels_count_once_on_any_clock(layout, base_us):
    time = profhooks.analyze_time(synthetic.trace(synthetic.gpu_rows(layout, base_us)))
    assert (time.gpu_kernels, time.gpu_kernel_us) == (3, 7000)
    assert [(op.name, op.count, op.total_us, op.dispatch_us) for op in time.ops] == [
        ("conv", 1, 6000, 30),
        ("relu", 1, 1000, 10),
        ("x", 1, 10, None),
    ]
    assert [(transfer.name, transfer.bytes) for transfer in time.transfers] == [("x", 4096)]
    assert time.wall_us == pytest.approx(7100, abs=0 if base_us else 30)
    assert time.critical_path.ops == ("x", "conv", "relu")
    assert bool(time.warnings) == (base_us != EPOCH_US)


def test_without_cupti_gpu_time_is_unknown():
    time = profhooks.analyze_time(synthetic.trace(synthetic.gpu_rows(None)))
    assert (time.gpu_kernels, time.gpu_kernel_us, time.critical_path.total_us) == (None, None, None)
    assert {op.name: op.total_us for op in time.ops} == {"x": 10, "conv": None, "relu": None}
    assert "CUPTI" in time.warnings[0]


def test_an_impossible_duration_is_set_aside():
    time = profhooks.analyze_time(synthetic.trace([op("a", 0, 5), op("b", 5, 2**62, inputs=["a"]), op("c", 5, -3)]))
    assert (time.wall_us, [op.name for op in time.ops]) == (5, ["a"])
    assert "2 rows" in time.warnings[0]


LABELS = st.lists(st.sampled_from([*"()[]=^:,\n#/", " = ", ", ", "a", "b", "Add", "/_1"]) | st.text(max_size=3)).map(
    "".join
)


@given(LABELS, LABELS)
def test_no_label_costs_an_op_its_name_or_time(first, second):
    trace = synthetic.trace([op("seen", 0, 1, "Add"), row("a", 1, 7, first), row("b", 8, 5, second)])
    assert [(op.name, op.total_us) for op in profhooks.analyze_time(trace).ops] == [("a", 7), ("b", 5), ("seen", 1)]
    assert sum(event["ph"] == "X" for event in json.loads(profhooks.chrome_trace(trace))["traceEvents"]) == 3


@given(LABELS, LABELS)
def test_no_stream_row_is_lost(name, label):
    trace = synthetic.trace({"/device:GPU:0/stream:1": [row(name, 0, 9, label)]})
    assert [run.duration_us for run in trace.table.rows] == [9]


@pytest.mark.parametrize(
    "label, expected",
    [
        ("[cpu 1MB 1MB] a = MatMul(b, c:1, ^d)", ("MatMul", ("b", "c:1", "^d"))),
        ("a = NoOp()", ("NoOp", ())),
        ("a = Add(b, c", ("Add", ("b", "c"))),
        ("", ("unknown", ())),
    ],
)
def test_labels(label, expected):
    assert parse_label(label, "a") == expected
