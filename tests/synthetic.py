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


def save(folder, traces):
    sink = profhooks.RunMetadataSink(folder)
    for each in traces:
        sink(each)
    return folder
