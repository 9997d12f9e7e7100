"""The names of devices and tasks."""

from __future__ import annotations

import re

LOCAL_TASK = "/job:localhost/replica:0/task:0"

_DEVICE = re.compile(r"(.*?)/(?:device:)?([A-Za-z_]+):(\d+)$")


def split_device(device: str) -> tuple[str, str, int]:
    """The task, type and index in "/job:a/replica:0/task:1/device:GPU:2"."""
    match = _DEVICE.match(device)
    if not match:
        return "", device, 0
    return match.group(1), match.group(2).upper(), int(match.group(3)[:9])


def is_gpu(device: str) -> bool:
    return split_device(device)[1] == "GPU"


def short_device(device: str) -> str:
    """ "GPU:0" for a local device, "ps:1/CPU:0" for one in a cluster."""
    task, kind, index = split_device(device)
    if kind == device:
        return device
    owner = short_task(task)
    return f"{owner}/{kind}:{index}" if owner else f"{kind}:{index}"


def short_task(task: str) -> str:
    """ "ps:1" for a task in a cluster, and nothing for the local one."""
    match = re.fullmatch(r"/job:([^/]+)(?:/replica:\d+)?/task:(\d+)", task)
    if not match:
        return task
    return "" if match.group(1) == "localhost" else f"{match.group(1)}:{match.group(2)}"
