"""How the time and memory of each sink and command grow with the ops in a trace.

python benchmarks/growth.py [--ops 1000 10000 100000] [--shape deep] [--rounds 3]
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import io
import logging
import shutil
import statistics
import subprocess
import sys
import tempfile
import tracemalloc
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from jobs import DEPTHS, build, tf
from timing import interleave, median, row, timed

import profhooks
from profhooks.cli.main import main as run_command
from profhooks.trace import graph as graphs

SINKS = ("ChromeTraceSink", "SummarySink", "MemoryPeakSink", "RunMetadataSink", "HtmlReportSink")
COMMANDS = ("summary", "memory", "chrome", "diff", "report")


class Sample(NamedTuple):
    """One saved trace."""

    ops: int
    folder: Path

    @property
    def saved(self) -> str:
        return str(self.folder / "saved")


def record(ops: int, shape: str, folder: Path) -> Sample:
    job = build(ops, shape)
    trace = profhooks.Trace(job.traced_step(), 1, graphs.describe(job.graph))
    job.session.close()
    sample = Sample(len(profhooks.analyze_time(trace).ops), folder)
    profhooks.RunMetadataSink(sample.saved)(trace)
    return sample


def sink_work(name: str, sample: Sample):
    (loaded,) = profhooks.load(sample.saved)
    data, graph = loaded.run_metadata.SerializeToString(), loaded.graph_info

    def work():
        sink = getattr(profhooks, name)(str(sample.folder / name))
        sink(profhooks.Trace.from_bytes(data, 1, graph, tf.RunMetadata))
        if hasattr(sink, "close"):
            sink.close()
        shutil.rmtree(sample.folder / name)

    return work


def command_work(name: str, sample: Sample):
    extras = {
        "chrome": ["-o", str(sample.folder / "timeline.json")],
        "report": ["-o", str(sample.folder / "report.html")],
        "diff": [sample.saved],
    }

    def work():
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
            if run_command([name, sample.saved, *extras.get(name, [])]):
                raise RuntimeError(errors.getvalue())

    return work


def peak_bytes(work) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def growth(label: str, make_work, samples: list[Sample], rounds: int) -> None:
    works = {sample.ops: make_work(sample) for sample in samples}
    results = interleave({ops: functools.partial(timed, work) for ops, work in works.items()}, rounds)
    peaks = {ops: peak_bytes(work) for ops, work in works.items()}
    print(f"{label}: " + ", ".join(f"{median(results, itemgetter(ops)) * 1e3:.0f} ms" for ops in works))
    for small, large in zip(works, list(works)[1:]):
        scale = 10 * small / large
        time = scale * statistics.median(secs[large] / secs[small] for secs in results)
        memory = scale * peaks[large] / peaks[small]
        label = f"time, memory for 10 times the ops, to {large:,}"
        row(label, f"{time:.1f}, {memory:.1f}", "<= 13", max(time, memory) <= 13)


def whole_command(sample: Sample, rounds: int) -> None:
    command = [sys.executable, "-m", "profhooks", "summary", sample.saved]
    run = functools.partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
    seconds = statistics.median(timed(run) for _ in range(rounds))
    print(f"profhooks summary as a process, on {sample.ops:,} ops")
    row("time", f"{seconds:.2f} s", "< 1 s", seconds < 1)


def report_page(sample: Sample, rounds: int) -> None:
    path, chromium = sample.folder / "report.html", shutil.which("chromium")
    print(f"The report on {sample.ops:,} ops")
    row("size", f"{path.stat().st_size / 1e6:.1f} MB", "< 10 MB", path.stat().st_size < 10e6)
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        chromium = None
    if not chromium:
        row("time until usable", "needs Chromium and Playwright")
        return
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])

        def open_secs() -> float:
            with browser.new_page() as page:
                return timed(lambda: (page.goto(path.as_uri()), page.wait_for_selector("body[data-trace]")))

        seconds = statistics.median(open_secs() for _ in range(rounds))
    row("time until usable", f"{seconds:.2f} s", "<= 2 s", seconds <= 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--shape", choices=list(DEPTHS), default="deep")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    tf.disable_eager_execution()
    with tempfile.TemporaryDirectory() as folder:
        samples = [record(ops, arguments.shape, Path(folder, str(ops))) for ops in sorted(arguments.ops)]
        print(f"TensorFlow {tf.__version__}; traces of {', '.join(f'{sample.ops:,}' for sample in samples)} ops")
        for name in SINKS:
            growth(name, functools.partial(sink_work, name), samples, arguments.rounds)
        for name in COMMANDS:
            growth(f"profhooks {name}", functools.partial(command_work, name), samples, arguments.rounds)
        whole_command(samples[0], arguments.rounds)
        report_page(samples[-1], arguments.rounds)


if __name__ == "__main__":
    main()
