"""The stored form of a trace: a RunMetadata, a JSON sidecar, any XPlane, and the graph once. See docs/files.md."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import json
import math
import os
import re
import socket
from typing import Any, Iterator

from google.protobuf.message import DecodeError
from tensorboard.compat.proto import graph_pb2

from profhooks import files
from profhooks.log import logger
from profhooks.storage.forms import AMOUNT, AMOUNT_OR_NULL, NULL, NUMBER, STEP_OR_NULL, TEXT, TEXTS, Many, Record, Value
from profhooks.trace.graph import GraphInfo, Variable, warn_unreadable
from profhooks.trace.input_pipeline import InputPipeline, InputStage
from profhooks.trace.trace import RunInfo, Trace, TraceError
from profhooks.trace.xplane.messages import parse_space
from profhooks.trace.xplane.profile import XPlaneStep, split_steps
from profhooks.units import format_bytes, printable

# A record has the oldest version that can hold it, so that older releases read all that they can.
FORMAT_VERSION = 1
XPLANE_FORMAT_VERSION = 2
XPLANE_SUFFIX = ".xplane.pb"
SIDECAR_SUFFIX = ".info.json"
TRIGGER_FILE_NAME = "TRACE_NOW"
_XPLANE_PATH = re.compile(r"plugins/profile/[\w-]+/[\w.-]+\.xplane\.pb")
# For one trace, also after decompression. A 100,000-op step takes about 30 MiB.
SIZE_LIMIT_BYTES = 512 * 2**20
_INPUT_STAGE = Record(
    InputStage,
    name=TEXT,
    source=Value(str, NULL),
    self_us=AMOUNT_OR_NULL,
    parallelism=AMOUNT_OR_NULL,
    is_bottleneck=Value(bool),
    runs_python=Value(bool, NULL),
    holds_gil=Value(bool, NULL),
    consumer=AMOUNT_OR_NULL,
)
_SIDECAR = {
    "step": STEP_OR_NULL,
    "graph": TEXT,
    "fetches": TEXTS,
    "task": TEXT,
    "unix_time_secs": NUMBER,
    "run_wall_us": AMOUNT,
    "untraced_step_us": AMOUNT,
    "examples_per_sec": NUMBER,
    "batch_size": AMOUNT,
    "rss_bytes": AMOUNT,
    "notes": TEXTS,
    "memory_notes": TEXTS,
    "occasional_fetches": TEXTS,
    "untraced_total_us": AMOUNT,
    "rate_steps": AMOUNT,
    "input_pipeline": Record(InputPipeline, stages=Many(_INPUT_STAGE), wait_share=Value(float, int, NULL)),
}
_VARIABLES = Many(
    Record(Variable, name=TEXT, elements=AMOUNT_OR_NULL, bytes=AMOUNT_OR_NULL, trainable=Value(bool, NULL))
)


def file_stem(prefix: str, step: int | None, task: str | None) -> str:
    parts = [prefix, "nostep" if step is None else str(step), files.safe_name(task or "")]
    return "-".join(filter(None, parts))


def save_graph(folder: str, graph: GraphInfo) -> tuple[list[str], list[str]]:
    """Gives the files that it wrote, and those that were there already."""
    stem = files.join(folder, f"graph-{graph.fingerprint}")
    proto_path, sidecar_path = stem + ".pb", stem + SIDECAR_SUFFIX
    old = [path for path in (proto_path, sidecar_path) if files.exists(path)]
    if proto_path not in old:
        files.write(proto_path, graph.read_graph_def())
    if sidecar_path not in old:
        ops_by_line: dict[str, list[str]] = {}
        for name, line in graph.sources.items():
            ops_by_line.setdefault(line, []).append(name)
        ops_by_callers: dict[tuple[str, ...], list[str]] = {}
        for name, lines in graph.callers.items():
            ops_by_callers.setdefault(lines, []).append(name)
        variables = [variable._asdict() for variable in graph.variables]
        record = {
            "format_version": FORMAT_VERSION,
            "variables": variables,
            "sources": ops_by_line,
            "callers": [{"lines": lines, "ops": ops} for lines, ops in ops_by_callers.items()],
            "functions": graph.functions,
        }
        files.write(sidecar_path, json.dumps(record).encode())
    return [path for path in (proto_path, sidecar_path) if path not in old], old


def is_graph_file(path: str) -> bool:
    return os.path.basename(path).startswith("graph-")


def is_graph_in_use(path: str) -> bool:
    """Whether it is a graph's file that a trace beside it names, as another worker's may."""
    if not is_graph_file(path):
        return False
    folder, name = os.path.split(path)
    fingerprint = name[len("graph-") :].partition(".")[0].encode()
    for other in files.names_in(folder):
        with contextlib.suppress(FileNotFoundError):
            is_sidecar = other.endswith(SIDECAR_SUFFIX) and not is_graph_file(other)
            if is_sidecar and fingerprint in files.read(files.join(folder, other)):
                return True
    return False


def save_trace(folder: str, trace: Trace, as_text: bool) -> list[str]:
    """A huge trace is stored as it came, without being decoded."""
    if trace.size_bytes > SIZE_LIMIT_BYTES:
        raise TraceError(f"a trace of {format_bytes(trace.size_bytes)} could not be read back, so it is not stored")
    if trace.is_huge and trace.xplane:
        return [_save_xplane(folder, trace, trace.xplane.data)]
    graph = trace.graph_info
    record = {
        "format_version": FORMAT_VERSION,
        "step": trace.step,
        "graph": graph.fingerprint if graph else None,
        **dataclasses.asdict(trace.info),
    }
    if trace.source:  # The RunMetadata that is made from it cannot show these.
        record.update(notes=trace.notes, memory_notes=trace.memory_notes)
    if trace.input_pipeline:
        stages, wait_share = trace.input_pipeline
        record["input_pipeline"] = {"stages": [stage._asdict() for stage in stages], "wait_share": wait_share}
    if trace.xplane is None:
        return _save_run_metadata(folder, trace, record, as_text)
    record["format_version"] = XPLANE_FORMAT_VERSION
    if trace.xplane.span_ns:
        record["xplane"] = {"path": _save_shared_xplane(folder, trace.xplane.data), "span_ns": trace.xplane.span_ns}
        return _save_run_metadata(folder, trace, record, as_text)
    path = _save_xplane(folder, trace, trace.xplane.data)
    record["xplane"] = {"path": f"{_profile_folder(trace)}/{os.path.basename(path)}", "span_ns": None}
    try:
        return [*_save_run_metadata(folder, trace, record, as_text), path]
    except OSError:
        remove(path)
        raise


def _profile_folder(trace: Trace) -> str:
    return "plugins/profile/" + file_stem("trace", trace.step, None)


def _save_xplane(folder: str, trace: Trace, data: bytes) -> str:
    """xprof lists each folder as one profile, and each file in it as a host."""
    host = files.safe_name(trace.task or socket.gethostname()) or "host"
    return files.write_new(files.join(folder, _profile_folder(trace)), host, XPLANE_SUFFIX, data)


def _save_shared_xplane(folder: str, data: bytes) -> str:
    """A profile of several steps is written once, and belongs to none of them. Returns its path within `folder`."""
    path = f"plugins/profile/steps-{hashlib.sha256(data).hexdigest()[:12]}/host{XPLANE_SUFFIX}"
    if not files.exists(files.join(folder, path)):
        files.write(files.join(folder, path), data)
    return path


def _save_run_metadata(folder: str, trace: Trace, record: dict[str, Any], as_text: bool) -> list[str]:
    """Writes the sidecar first: it claims the name, and a trace is never seen without it."""
    as_text = as_text and not trace.is_huge
    suffix, data = (".pbtxt", str(trace.run_metadata).encode()) if as_text else (".pb", trace.serialized())
    stem = file_stem("trace", trace.step, trace.task)
    number = 1
    while True:
        sidecar_path = files.write_new(folder, stem, SIDECAR_SUFFIX, json.dumps(record).encode(), number)
        path = sidecar_path[: -len(SIDECAR_SUFFIX)] + suffix
        if not files.exists(path):
            break
        files.remove(sidecar_path)  # An older trace has lost its sidecar; leave it be.
        number += 1
    try:
        files.write(path, data)
    except OSError:
        files.remove(sidecar_path)
        raise
    return [path, sidecar_path]


def _finite(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError(f"{text} is not a finite number")
    return float(text)


def remove(path: str) -> None:
    """Deletes a sink's file. The folder of a profile or a run goes with its last file, or viewers would list it."""
    files.remove(path)
    if (path.endswith(XPLANE_SUFFIX) or "tfevents" in os.path.basename(path)) and not files.is_remote(path):
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(path))


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Around code that takes a stored record apart."""
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, DecodeError) as error:
        raise TraceError(f"{path} is damaged ({error!r:.200}); restore it or delete it") from error


def read_versioned(data: bytes, path: str, newest_version: int = XPLANE_FORMAT_VERSION) -> dict[str, Any]:
    with reading(path):
        record = json.loads(data, parse_float=_finite, parse_constant=_finite)
        is_newer = record["format_version"] > newest_version
    if is_newer:
        raise TraceError(f"{path} has format version {record['format_version']}; upgrade profhooks to read it")
    return record


class Reader:
    """Gives traces their step, run information, graph and XPlane. Each graph and XPlane is read once."""

    def __init__(self) -> None:
        self._graphs: dict[str, GraphInfo | None] = {}
        self._xplane_paths: set[str] = set()
        self._shared_xplanes: dict[str, dict[tuple[int, int] | None, XPlaneStep]] = {}  # By path, then by span.

    def has_read_xplane(self, path: str) -> bool:
        return os.path.normpath(path) in self._xplane_paths

    def restore(self, trace: Trace, trace_path: str) -> None:
        stem = os.path.splitext(trace_path[:-3] if trace_path.endswith(".gz") else trace_path)[0]
        path = stem + SIDECAR_SUFFIX
        if not files.exists(path):
            return
        record = read_versioned(files.read(path), path)
        with reading(path):
            known = {key: form.read(record[key]) for key, form in _SIDECAR.items() if record.get(key) is not None}
        trace.step, fingerprint = known.pop("step", None), known.pop("graph", None)
        trace.input_pipeline = known.pop("input_pipeline", None)
        trace.info = RunInfo(**known)
        if fingerprint:
            graph_stem = files.join(os.path.dirname(path), "graph-" + files.safe_name(fingerprint))
            if graph_stem not in self._graphs:
                self._graphs[graph_stem] = _load_graph(graph_stem)
            trace.graph = self._graphs[graph_stem]
        if record.get("xplane"):
            trace.source = self._load_xplane(record["xplane"], path)

    def _load_xplane(self, entry: Any, sidecar_path: str) -> XPlaneStep | None:
        """None if it cannot be had. The RunMetadata that was made from it then stands in."""
        try:
            if not _XPLANE_PATH.fullmatch(entry["path"]):
                raise ValueError("it is not under plugins/profile")
            span_ns = entry["span_ns"] and (int(entry["span_ns"][0]), int(entry["span_ns"][1]))
            path = files.join(os.path.dirname(sidecar_path), entry["path"])
            self._xplane_paths.add(os.path.normpath(path))
            if span_ns:
                if path not in self._shared_xplanes:
                    self._shared_xplanes[path] = {step.span_ns: step for _, step in split_steps(files.read(path))}
                return self._shared_xplanes[path][span_ns]
            data = files.read(path)
            if not parse_space(data).planes:
                raise ValueError("it is empty")
        except (OSError, DecodeError, ValueError, LookupError, TypeError) as error:
            problem = printable(f"The XPlane that {sidecar_path} names cannot be read ({error})")
            logger.warning("%s, so the trace is read from its RunMetadata.", problem)
            return None
        return XPlaneStep(data)


def _load_graph(stem: str) -> GraphInfo | None:
    path = stem + SIDECAR_SUFFIX
    try:
        record = read_versioned(files.read(path), path)
        with reading(stem + ".pb"):
            graph_pb2.GraphDef.FromString(files.read(stem + ".pb"))
        with reading(path):
            variables = list(_VARIABLES.read(record["variables"]))
            sources = {name: line for line, names in record["sources"].items() for name in TEXTS.read(names)}
            stacks = [(TEXTS.read(entry["lines"]), TEXTS.read(entry["ops"])) for entry in record.get("callers", [])]
            callers = {name: lines for lines, names in stacks for name in names}
            functions = TEXTS.read(record.get("functions", []))
    except (OSError, TraceError) as error:
        warn_unreadable(error)
        return None
    proto_path = stem + ".pb" if files.is_remote(stem) else os.path.abspath(stem + ".pb")
    return GraphInfo(functools.partial(files.read, proto_path), variables, sources, functions, callers)
