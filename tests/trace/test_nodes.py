import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.compat.proto.config_pb2 import RunMetadata

from profhooks.trace.step_stats.nodes import Nodes
from profhooks.trace.step_stats.wire import without_first_field

# Every length of varint, from both sides.
NUMBERS = st.sampled_from(
    [0, -1, -(2**63), 2**63 - 1] + [2 ** (7 * size) - less for size in range(9) for less in (0, 1)]
)
TEXTS = st.builds(lambda text, times: text * times, st.text(max_size=2), st.sampled_from([1, 127, 128, 9000]))
RECORDS = st.lists(st.fixed_dictionaries({"alloc_micros": NUMBERS, "alloc_bytes": NUMBERS}), max_size=3)
USES = st.fixed_dictionaries(
    {"allocator_name": st.text(max_size=2), "allocator_bytes_in_use": NUMBERS, "allocation_records": RECORDS}
)
NODES = st.fixed_dictionaries(
    {
        "node_name": TEXTS,
        "all_start_micros": NUMBERS,
        "op_end_rel_micros": NUMBERS,
        "all_end_rel_micros": NUMBERS,
        "memory": st.lists(USES, max_size=2),
        "output": st.lists(st.just({"slot": 1}), max_size=3),
        "timeline_label": st.text(max_size=2),
        "all_end_rel_nanos": NUMBERS,
    }
)


# Few messages are read one by one, and many in step; in between, the longest are finished one by one.
@pytest.mark.parametrize("copies", [1, 40, 120])
@given(st.lists(st.lists(NODES, max_size=3), max_size=3))
def test_columns_equal_protobufs_own_reading(copies, devices):
    rows = [{"device": f"d{number}", "node_stats": nodes * copies} for number, nodes in enumerate(devices)]
    metadata = RunMetadata(step_stats={"dev_stats": rows}, partition_graphs=[{"version": 1}])
    read = Nodes(metadata.SerializeToString())
    assert [
        (
            name,
            list(zip(read.names(at), read.labels(at), read.starts_us[at], read.durations_us[at], read.computes_us[at])),
        )
        for name, at in read.keys_by_device()
    ] == [
        (
            device.device,
            [
                (n.node_name, n.timeline_label, n.all_start_micros, n.all_end_rel_micros, n.op_end_rel_micros)
                for n in device.node_stats
            ],
        )
        for device in metadata.step_stats.dev_stats
    ]
    nodes = [node for device in metadata.step_stats.dev_stats for node in device.node_stats]
    assert [read.whole(row) for row in range(len(nodes))[-3:]] == nodes[-3:]
    uses = [(row, use) for row, node in enumerate(nodes) for use in node.memory]
    read_uses = read.allocator_uses()
    assert list(zip(*read_uses[:3])) == [(row, use.allocator_name, use.allocator_bytes_in_use) for row, use in uses]
    assert list(zip(*read_uses[3:])) == [
        (index, (record.alloc_micros - nodes[row].all_start_micros + 2**63) % 2**64 - 2**63, record.alloc_bytes)
        for index, (row, use) in enumerate(uses)
        for record in use.allocation_records
    ]


@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.parametrize("unknown", [b"\xa0\x06\x01", b"\x11" + b"\xff" * 8, b"\x45\x0a\x01a\x10", b"\x08\x07"])
def test_fields_of_a_newer_or_damaged_writer_are_passed_over(copies, unknown):
    metadata = RunMetadata()
    device = metadata.step_stats.dev_stats.add(device="d")
    for _ in range(copies):
        device.node_stats.add(node_name="a", all_start_micros=5).MergeFromString(unknown)
    read = Nodes(metadata.SerializeToString())
    ((_, rows),) = read.keys_by_device()
    assert set(zip(read.names(rows), read.labels(rows), read.starts_us)) == {("a", "", 5)}


@pytest.mark.parametrize("steps", [{}, {"step_stats": {"dev_stats": [{"device": "d" * 300}]}}])
@pytest.mark.parametrize("rest", [{}, {"cost_graph": {"node": [{"id": 3}]}, "partition_graphs": [{"version": 1}]}])
def test_step_stats_can_be_cut_off(steps, rest):
    assert (
        without_first_field(RunMetadata(**steps, **rest).SerializeToString()) == RunMetadata(**rest).SerializeToString()
    )
