"""Made-up traces, with totals that can be checked by eye. The GPU ones copy the layouts of real traces."""

from tensorboard.compat.proto import config_pb2

import profhooks
from profhooks.trace.trace import RunInfo

EPOCH_US = 1_600_000_000_000_000
TASK = "/job:localhost/replica:0/task:0"
CPU, GPU = f"{TASK}/device:CPU:0", f"{TASK}/device:GPU:0"


def row(name, start_us, duration_us, label="", base_us=EPOCH_US):
    times = {
        "all_start_micros": base_us + start_us,
        "all_end_rel_micros": duration_us,
        "op_end_rel_micros": duration_us,
    }
    return {"node_name": name, "timeline_label": label, **times}


def op(name, start_us, duration_us, op_type="Op", inputs=(), records=(), in_use=0, allocator="cpu"):
    node = row(name, start_us, duration_us, f"{name} = {op_type}({', '.join(inputs)})")
    if records or in_use:
        listed = [{"alloc_micros": EPOCH_US + at_us, "alloc_bytes": size} for at_us, size in records]
        node["memory"] = [{"allocator_name": allocator, "allocator_bytes_in_use": in_use, "allocation_records": listed}]
    return node


def metadata(rows):
    """`rows` is a list of CPU nodes, or device names with their nodes."""
    devices = rows.items() if isinstance(rows, dict) else [(CPU, rows)]
    return config_pb2.RunMetadata(
        step_stats={"dev_stats": [{"device": d, "node_stats": nodes} for d, nodes in devices]}
    )


def trace(rows, step=None, **info):
    made = profhooks.Trace(metadata(rows), step)
    made.info = RunInfo(**info)
    return made


def gpu_rows(layout, base_us=EPOCH_US):
    """Two ops, three kernels of 7,000 us in all, and one copy of 4,096 bytes."""
    rows = {
        CPU: [op("x", 0, 10, "_Arg")],
        GPU: [op("conv", 20, 30, "Conv2D", ["x/_1"]), op("relu", 50, 10, "Relu", ["conv"])],
    }
    spans = [("conv", "Conv2D", 100, 2000), ("conv", "Conv2D", 2100, 4000), ("relu", "Relu", 6100, 1000)]
    if layout == "a":
        kernels = [row(f"{name}:{kind}", *times, base_us=base_us) for name, kind, *times in spans]
        copies = [row("edge_3_x:MEMCPYHtoD", 30, 50, "MEMCPYHtoD 4096 bytes (Pinned to Device)", base_us)]
        streams = {"stream:7": copies + kernels, "stream:all": kernels, "memcpy": copies}
        rows.update({f"/device:GPU:0/{name}": nodes for name, nodes in streams.items()})
    elif layout == "b":
        kernels = [
            row(f"{name}:{kind}#id=1,async=false#::volta", *times, base_us=base_us) for name, kind, *times in spans
        ]
        copies = [row("x/_0:_Send#id=1#::edge_3_x", 30, 50, "4096 bytes", base_us)]
        rows["/gpu:0 (Some GPU)/context#0/stream#1:Kernel"] = kernels
        rows["/gpu:0 (Some GPU)/context#0/stream#2:MemcpyHtoD"] = copies
        rows["/device:GPU:0/stream:all"] = copies + kernels
        rows["/host:CPU"] = [row("conv:Conv2D", 20, 30), row("x:_Arg", 0, 10)]
    return rows


def xplane(events, errors=(), warnings=()):
    """An XPlane's bytes, from (plane, line, name, start_us, duration_us, stats). Field numbers are xplane.proto's."""
    planes = {}
    for plane, line, *event in events:
        planes.setdefault(plane, {}).setdefault(line, []).append(event)
    said = [_field(2, text) for text in errors] + [_field(3, text) for text in warnings]
    return b"".join([_field(1, _plane(name, lines)) for name, lines in planes.items()] + said)


def _plane(plane_name, lines):
    ids = {}  # Events and stats can share one list of names.
    data = _field(2, plane_name)
    for number, (line_name, events) in enumerate(lines.items(), 1):
        line = _field(1, number) + _field(2, line_name) + _field(3, EPOCH_US * 1000)
        for name, start_us, duration_us, stats in events:
            event = _field(1, ids.setdefault(name, len(ids) + 1))
            event += _field(2, start_us * 10**6) + _field(3, duration_us * 10**6)
            for key, value in stats.items():
                stat = _field(1, ids.setdefault(key, len(ids) + 1)) + _field(4 if isinstance(value, int) else 5, value)
                event += _field(4, stat)
            line += _field(4, event)
        data += _field(3, line)
    entries = [_field(1, number) + _field(2, _field(2, name)) for name, number in ids.items()]
    return data + b"".join(_field(4, entry) + _field(5, entry) for entry in entries)


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def xplane_events(step, at_us=0):
    """One op with a 900 us kernel, a 512-byte output above 1,000 resident bytes, and a copy of 64 bytes."""
    buffer = {"allocator_name": "GPU_0_bfc", "allocation_bytes": 512, "addr": 8}
    output = {"tf_op": "dense", "region_type": "output", "shape": "[8,16]", "data_type": 1, "bytes_allocated": 1512}
    copy = {"tf_op": "edge_3_x", "memcpy_details": "kind_src:pinned size:64"}
    return [
        ("/host:CPU", "main", "train", at_us, 1000, {"step_num": step}),
        ("/host:CPU", "compute", "dense:MatMul", at_us + 10, 5, {}),
        ("/host:CPU", "compute", "MemoryAllocation", at_us + 11, 0, {**buffer, **output}),
        ("/host:CPU", "compute", "MemoryDeallocation", at_us + 30, 0, buffer),
        ("/host:CPU", "tf_data_worker", "parse:DecodeRaw", at_us + 12, 7, {}),
        ("/device:GPU:0", "Stream #1", "sgemm", at_us + 20, 900, {"tf_op": "dense:MatMul"}),
        ("/device:GPU:0", "Stream #2", "MemcpyH2D", at_us + 16, 3, copy),
    ]


def save(folder, traces):
    sink = profhooks.RunMetadataSink(folder)
    for each in traces:
        sink(each)
    return folder
