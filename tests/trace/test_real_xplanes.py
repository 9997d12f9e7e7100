"""Other people's profiles, against values that were counted straight from the files."""

import functools
import json
from collections import Counter

import pytest
import support

import profhooks

NAMES = ["keras_gpu_windows", "keras_gpu_19_steps", "bert_8_gpus", "xla_8_gpus", "keras_no_cupti"]


@functools.lru_cache(maxsize=None)
def traces_of(name):
    return profhooks.load(support.real_profiles() / f"{name}.xplane.pb")


def test_every_profile_is_tested():
    assert {path.name for path in support.real_profiles().glob("*.xplane.pb")} == {f"{n}.xplane.pb" for n in NAMES}


@pytest.mark.parametrize("name", NAMES)
def test_expected_values(name):
    expected = json.loads((support.real_profiles() / "expected.json").read_text())[f"{name}.xplane.pb"]
    traces = traces_of(name)
    time, memory = profhooks.analyze_time(traces[0]), profhooks.analyze_memory(traces[0])
    by_name, by_type = Counter(), Counter()
    for op in time.ops:
        if "GPU" in op.device and op.total_us:
            by_name[op.name] += op.total_us
            by_type[op.type] += op.total_us
    found = {
        "traces": len(traces),
        "gpu_kernels": time.gpu_kernels,
        "gpu_kernel_us": time.gpu_kernel_us and pytest.approx(time.gpu_kernel_us, rel=0.01),
        "copy_bytes": sum(transfer.bytes for transfer in time.transfers),
        "ops_with_kernels": len({row.name for row in traces[0].table.rows if row.kind == "kernel"}),
        "largest_peak_bytes": max((allocator.peak_bytes for allocator in memory.allocators), default=None),
        "slowest_gpu_op": max(by_name, key=by_name.get, default=None),
        "slowest_hlo_op": max(by_name, key=by_name.get, default="").rpartition("/")[2],
        "slowest_gpu_type": max(by_type, key=by_type.get, default=None),
    }
    word = expected.pop("warning_mentions", None)
    assert {key: found[key] for key in expected} == expected
    assert word is None or any(word in warning.lower() for warning in time.warnings)


@pytest.mark.parametrize("name", NAMES[:3])
def test_kernels_copies_and_memory_belong_to_ops(name):
    trace = traces_of(name)[0]
    time = profhooks.analyze_time(trace)
    assert not [op.name for op in time.ops if op.type == "unknown"]
    assert not [transfer.name for transfer in time.transfers if transfer.name.startswith(("size", "Memcpy"))]
    largest = profhooks.analyze_memory(trace).allocators[0]
    assert largest.name.startswith("GPU_") and largest.at_peak
    assert {held.op for held in largest.at_peak}.isdisjoint({"_SOURCE", "(outside any op)"})


def test_without_cupti_gpu_time_is_unknown():
    time = profhooks.analyze_time(traces_of("keras_no_cupti")[0])
    assert (time.gpu_kernels, time.gpu_kernel_us) == (None, None)
    assert any("Failed to load libcupti" in warning for warning in time.warnings)


@pytest.mark.parametrize("name", ["keras_gpu_windows", "xla_8_gpus"])
def test_every_command_reads_it(name, command, tmp_path):
    path = support.real_profiles() / f"{name}.xplane.pb"
    report, timeline = tmp_path / "report.html", tmp_path / "timeline.json"
    for arguments in (["summary"], ["memory"], ["diff", path], ["report", "-o", report], ["chrome", "-o", timeline]):
        status, _, errors = command(*arguments, path)
        assert status == 0, errors
    support.perfetto(timeline)
