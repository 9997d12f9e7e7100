"""Made-up GPU profiles, in the layouts that real ones have."""

import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from synthetic import CPU, GPU, TASK

import profhooks
from profhooks.trace.xplane.profile import split_steps

HOST = "/host:CPU"


def mark(step, start_us, duration_us, **stats):
    return (HOST, "main", "train", start_us, duration_us, {"step_num": step, **stats})


def op(name, start_us, duration_us, thread="compute", **stats):
    return (HOST, thread, name, start_us, duration_us, stats)


def launch(number, start_us, thread="compute"):
    return (HOST, thread, "cudaLaunchKernel", start_us, 2, {"correlation_id": number})


def kernel(start_us, duration_us, name="void cudnn::gemm<float>(int)", gpu=0, **stats):
    return (f"/device:GPU:{gpu}", "Stream #1", name, start_us, duration_us, stats)


def allocation(op_name, start_us, size, allocator="GPU_0_bfc", **stats):
    sizes = {"allocation_bytes": size, "bytes_allocated": 1000 + size, "addr": start_us}
    return op("MemoryAllocation", start_us, 0, allocator_name=allocator, tf_op=op_name, **{**sizes, **stats})


def traces_of(events, **said):
    return [profhooks.Trace.from_xplane(source, step) for step, source in split_steps(synthetic.xplane(events, **said))]


def time_of(events, **said):
    (trace,) = traces_of(events, **said)
    return profhooks.analyze_time(trace)


def totals(time):
    return {(each.name, each.type, each.device): each.total_us for each in time.ops if each.name != "_SOURCE"}


@pytest.mark.parametrize(
    "stats",
    [
        {"tf_op": "conv:Conv2D"},
        {"level 0": "conv:Conv2D", "annotation": "conv:Conv2D#shape=(float[3])#"},
        {"annotation": "call:PartitionedCall#id=1#::conv:Conv2D#id=2#"},
    ],
)
def test_kernels_belong_to_their_op(stats):
    events = [allocation("conv", 10, 512), launch(1, 12), launch(2, 16)]
    time = time_of([*events, kernel(20, 100, correlation_id=1, **stats), kernel(120, 50, correlation_id=2, **stats)])
    assert totals(time) == {("conv", "Conv2D", GPU): 150}
    assert (time.ops[0].count, time.ops[0].dispatch_us) == (1, 8)


def test_a_kernel_of_no_op_has_its_own_name():
    assert totals(time_of([kernel(0, 5)])) == {("cudnn::gemm", "unknown", GPU): 5}


def test_xla_kernels_go_by_hlo_op_and_their_cluster_is_only_a_dispatch():
    cluster = {"tf_op": "cluster:_XlaRun"}
    kernels = [
        kernel(10, 30, "fusion_1", hlo_op="fusion.1", **cluster),
        kernel(40, 60, "sgemm", hlo_op="gemm.2", **cluster),
        kernel(100, 7, "fusion_1"),
    ]
    time = time_of([op("cluster:_XlaRun", 0, 500), *kernels])
    assert [(each.name, each.total_us) for each in time.ops if each.total_us] == [("gemm.2", 60), ("fusion.1", 37)]


@pytest.mark.parametrize(
    "stats, name",
    [
        ({"edge_name": "edge_25_batch", "level 0": "batch/_4:_Recv"}, "batch"),
        ({"edge_name": "memtype_41_call"}, "call"),
        ({"annotation": "#edge_name=copy#", "edge_name": "copy", "level 0": ""}, "copy"),
        ({"tf_op": "sum:Sum"}, "sum"),
        ({}, "(unnamed)"),
    ],
)
def test_a_copy_is_named_for_its_tensor(stats, name):
    (copy,) = time_of([kernel(0, 5, "MemcpyH2D", memcpy_details="size:64 dest:0 async:1", **stats)]).transfers
    assert (copy.name, copy.bytes) == (name, 64)


def test_memory_belongs_to_ops_that_have_no_event():
    output = {"region_type": "output", "data_type": 1, "allocator": "\0PU_0_bfc"}
    allocations = [
        allocation("conv", 10, 512, shape="\x00250", **output),
        allocation("bias", 15, 256, shape="\x0064]", bytes_allocated=1768, **output),
    ]
    (trace,) = traces_of([*allocations, launch(1, 12), kernel(20, 9, correlation_id=1, tf_op="conv:Conv2D")])
    for form in (trace, profhooks.Trace(trace.run_metadata)):
        (allocator,) = profhooks.analyze_memory(form).allocators
        assert (allocator.name, allocator.peak_bytes) == ("GPU_0_bfc", 1768)
        assert [(held.op, held.shape) for held in allocator.at_peak] == [("conv", None), ("bias", (64,))]
        assert totals(profhooks.analyze_time(form)) == {("conv", "Conv2D", GPU): 9}


@given(st.lists(st.lists(st.integers(1, 400), min_size=1, max_size=4), min_size=1, max_size=5), st.booleans())
def test_kernels_go_to_their_steps_however_far_the_gpu_lags(steps, has_groups):
    events, free_us = [], 0
    for step, durations_us in enumerate(steps):
        group = {"group_id": step} if has_groups else {}
        events.append(mark(step, 100 * step, 100, **group))
        for position, duration_us in enumerate(durations_us):
            at_us = 100 * step + 10 * position
            start_us = max(free_us, at_us + 5)
            events.append(kernel(start_us, duration_us, tf_op="a:A", correlation_id=at_us, **group))
            events += [] if has_groups else [launch(at_us, at_us)]
            free_us = start_us + duration_us
    times = map(profhooks.analyze_time, traces_of(events))
    assert [(time.gpu_kernels, time.gpu_kernel_us) for time in times] == [(len(each), sum(each)) for each in steps]


@pytest.mark.parametrize("earlier", [[mark(1, 0, 100), launch(1, 10)], [launch(1, 10)], []])
def test_an_earlier_steps_backlog_is_neither_idle_time_nor_this_steps_work(earlier):
    step = [mark(2, 100, 100), op("next:IteratorGetNext", 100, 80), launch(2, 190)]
    kernels = [kernel(20, 880, tf_op="old:A", correlation_id=1), kernel(900, 200, tf_op="new:A", correlation_id=2)]
    time = profhooks.analyze_time(traces_of(earlier + step + kernels)[-1])
    assert (time.wall_us, time.gpu_kernel_us, time.uncovered_us, time.input_wait_us) == (1000, 200, 0, 0)
    assert {device.name: device.idle_share for device in time.devices}[GPU] == 0


@pytest.mark.parametrize("stats", [{"tf_op": "conv:Conv2D"}, {"hlo_op": "fusion"}])
def test_one_gpu_is_one_device_under_visible_device_list(stats):
    time = time_of([allocation("conv", 10, 512), launch(1, 12), kernel(20, 100, gpu=3, correlation_id=1, **stats)])
    assert [(device.name, device.busy_us) for device in time.devices] == [(GPU, 100)]


def test_two_gpus_in_another_order():
    events = [allocation("a", 10, 512), allocation("b", 11, 512, "GPU_1_bfc")]
    time = time_of([*events, kernel(20, 70, gpu=1, tf_op="a:A"), kernel(20, 30, gpu=0, tf_op="b:B")])
    assert totals(time) == {("a", "A", GPU): 70, ("b", "B", f"{TASK}/device:GPU:1"): 30}


@pytest.mark.parametrize("has_event", [True, False])
def test_without_cupti_gpu_time_is_unknown(has_event):
    time = time_of([op("x:Cast", 0, 5), allocation("conv", 10, 512), *[op("conv:Conv2D", 9, 5)] * has_event])
    assert (time.gpu_kernels, time.gpu_kernel_us) == (None, None)
    assert {device.name: device.idle_share is None for device in time.devices} == {CPU: False, GPU: True}
    assert sum("CUPTI" in warning for warning in time.warnings) == 1


def test_the_profilers_own_errors_and_warnings_are_shown():
    time = time_of([op("x:Cast", 0, 5)], errors=["no libcupti"], warnings=["12 events dropped"])
    assert time.warnings[:2] == (
        "The profiler reported an error: no libcupti",
        "The profiler reported a warning: 12 events dropped",
    )


@pytest.mark.parametrize(
    "data, cause",
    [
        (synthetic.xplane([("/device:TPU:0", "XLA Ops", "fusion", 0, 5, {}), op("x:Cast", 0, 5)]), "a TPU profile"),
        (synthetic.xplane([op("idle", 0, 5)], errors=["no libcupti"]), "no op ran.*no libcupti"),
    ],
    ids=["TPU", "empty"],
)
def test_a_profile_of_no_use_says_why(tmp_path, data, cause):
    (tmp_path / "host.xplane.pb").write_bytes(data)
    for path in (tmp_path, tmp_path / "host.xplane.pb"):
        with pytest.raises(profhooks.TraceError, match=cause):
            profhooks.load(path)


@pytest.mark.parametrize("name", ["EagerLocalExecute: SyncDevice", "SyncDevice:SyncDevice"])
def test_waiting_for_the_device_is_no_op(name):
    time = time_of([op("x:Cast", 0, 5), op(name, 10, 900, thread="python")])
    assert (totals(time), time.wall_us) == ({("x", "Cast", CPU): 5}, 5)


@pytest.mark.parametrize(
    "op_type, shapes, flops",
    [
        ("_FusedMatMul", "(float[4,30];float[30,10];float[10])", 2 * 4 * 30 * 10),
        ("MatMul", "(half[4,30];half[4,10])", 2 * 30 * 4 * 10),
        ("BatchMatMulV2", "(float[6,1,4,30];float[5,30,10])", 2 * 6 * 5 * 4 * 30 * 10),
        ("MatMul", "(float[4,30];float[4,30])", None),  # Either operand could be the transposed one.
        ("Conv2DBackpropInput", "(int32[4];float[3,3,2,8];float[4,5,5,8])", 2 * 4 * 5 * 5 * 8 * 3 * 3 * 2),
    ],
)
def test_input_shapes_give_flops(op_type, shapes, flops):
    assert time_of([op(f"a:{op_type}", 0, 5, shape=shapes)]).flops == flops


def test_inputs_keep_their_positions_beside_a_resource():
    (trace,) = traces_of([op("a:ResourceScatterAdd", 0, 5, shape="(;int32[];half[4,8])")])
    assert trace.table.recorded_inputs(0) == [None, ("int32", ()), ("float16", (4, 8))]


def test_a_long_pause_is_not_blamed_on_tiny_ops():
    ops = [op(f"op{number}:Add", 4 * number, 3) for number in range(1000)]
    assert [finding.kind for finding in time_of(ops).findings] == ["many_tiny_ops"]
    assert time_of([*ops, op("late:Add", 900_000, 3)]).findings == ()
