"""A table as step stats, for the tools that read nothing else. It is for traces from other sources."""

from __future__ import annotations

from tensorboard.compat.proto.config_pb2 import RunMetadata
from tensorboard.compat.proto.step_stats_pb2 import DeviceStepStats, NodeExecStats

from profhooks.trace.details import Output
from profhooks.trace.devices import LOCAL_TASK, split_device
from profhooks.trace.rows import COPY, KERNEL, UNKNOWN_TYPE, Row
from profhooks.trace.table import Table


def encode(table: Table) -> bytes:
    """A serialised RunMetadata, which decodes to the same rows."""
    run_metadata = RunMetadata()
    devices: dict[str, DeviceStepStats] = {}
    nodes: dict[int, NodeExecStats] = {}
    for row in sorted(table.rows, key=lambda row: row.key):
        device, name, label = _texts(row, table.details.description(row.key))
        if device not in devices:
            devices[device] = run_metadata.step_stats.dev_stats.add(device=device)
        nodes[row.key] = devices[device].node_stats.add(
            node_name=name,
            timeline_label=label,
            all_start_micros=row.start_us,
            op_end_rel_micros=int(table.details.computes_us[row.key]),
            all_end_rel_micros=row.duration_us,
        )
        for output in table.details.outputs(row.key):
            _add_output(nodes[row.key], output)

    uses = table.details.allocator_uses()
    owners = [nodes[key] for key in uses.keys.tolist()]
    memories = [
        node.memory.add(allocator_name=allocator, allocator_bytes_in_use=in_use_bytes)
        for node, allocator, in_use_bytes in zip(owners, uses.allocators, uses.in_use_bytes.tolist())
    ]
    for use, after_us, size in zip(uses.event_uses.tolist(), uses.event_times_us.tolist(), uses.event_bytes.tolist()):
        memories[use].allocation_records.add(alloc_micros=owners[use].all_start_micros + after_us, alloc_bytes=size)
    return run_metadata.SerializeToString()


def _texts(row: Row, description: str) -> tuple[str, str, str]:
    """The device, node name and label that TensorFlow gives such a row."""
    with_type = row.name if row.type == UNKNOWN_TYPE else f"{row.name}:{row.type}"
    if row.kind == COPY and row.type == "RecvTensor":
        return row.device, row.type, f"[{description}] {row.name} from {row.stream} to {row.device}"
    if row.kind in (KERNEL, COPY):
        task, _, index = split_device(row.device)
        return f"{'' if task == LOCAL_TASK else task}/device:GPU:{index}/{row.stream}", with_type, description
    if "/host:" in row.device:
        return row.device, with_type, ""
    return row.device, row.name, f"{row.name} = {row.type}({', '.join(row.inputs)})"


def _add_output(node: NodeExecStats, output: Output) -> None:
    tensor = node.output.add(slot=output.slot).tensor_description
    tensor.dtype = output.dtype_number
    if output.shape is not None:
        tensor.shape.SetInParent()
        for size in output.shape:
            tensor.shape.dim.add(size=size)
    memory = tensor.allocation_description
    memory.allocator_name, memory.ptr = output.allocator, output.address
    memory.requested_bytes, memory.allocated_bytes = output.requested_bytes, output.allocated_bytes
