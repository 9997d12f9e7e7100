from __future__ import annotations

import shlex
from collections import deque

from profhooks.analysis.findings.diagnose import findings_in
from profhooks.analysis.findings.rules import Facts
from profhooks.analysis.memory.growth import MemorySample, samples_of
from profhooks.analysis.memory.peaks import peaks_with_holders
from profhooks.analysis.result import run_label
from profhooks.analysis.time.symptoms import symptoms_of, warnings_of
from profhooks.log import logger
from profhooks.render.text.blocks import Block, Heading, as_text
from profhooks.render.text.memory_view import peak_line
from profhooks.render.text.time_view import findings_blocks, step_name
from profhooks.trace.job_log import JobLog
from profhooks.trace.records import TrainingEnded
from profhooks.trace.trace import Trace
from profhooks.units import format_us, plural

_MOST_SAMPLES = 512
_MOST_TRAIN_OPS = 4


class ClosingSummary:
    """Logs a few lines on each train op's last trace when training ends."""

    def __init__(self, output_dir: str) -> None:
        self._output_dir = output_dir
        self._count = 0
        self._latest: dict[tuple[str, ...], Trace] = {}
        self._samples: deque[MemorySample] = deque(maxlen=_MOST_SAMPLES)

    def __call__(self, record: Trace | JobLog | TrainingEnded) -> None:
        if isinstance(record, Trace):
            self._add(record)
        elif isinstance(record, TrainingEnded):
            self._log()

    def _add(self, trace: Trace) -> None:
        self._count += 1
        self._samples += samples_of(trace)
        if trace.fetches in self._latest or len(self._latest) < _MOST_TRAIN_OPS:
            self._latest[trace.fetches] = trace

    def _log(self) -> None:
        latest, self._latest = self._latest, {}
        if not latest:
            return
        blocks: list[Block] = [Heading(f"Summary after {plural(self._count, 'trace')}")]
        findings = findings_in(Facts(memory_samples=self._samples))
        for trace in latest.values():
            symptoms = symptoms_of(trace)
            findings += findings_in(Facts([symptoms]))
            slowest = ", ".join(f"{op} {format_us(total_us)}" for op, total_us in symptoms.slowest)
            label = f"{run_label(trace.fetches, trace.task)}, {step_name(trace.step)}"
            blocks.append(f"- {label}: step time {format_us(symptoms.wall_us)}; slowest ops: {slowest}")
            blocks += [f"- {peak_line(peak, holders)}" for peak, holders in peaks_with_holders(trace, 2)]
            blocks += [f"- {warning}" for warning in warnings_of(trace)]
        text = as_text(blocks + (findings_blocks(findings)[1:] if findings else []))
        logger.info(
            "%s\n  The files are in %s. For more: profhooks summary %s",
            text,
            self._output_dir,
            shlex.quote(self._output_dir),
        )
