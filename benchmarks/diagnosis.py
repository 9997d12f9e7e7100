"""Whether the first finding names a planted mistake, its line and its cost; and whether healthy jobs get none.

python benchmarks/diagnosis.py                                (every job that this TensorFlow can run)
python benchmarks/diagnosis.py keras retrace --verbose --no-twins

The jobs are in diagnosis_jobs/. To use one in a test, with this folder on `sys.path`:

    job = diagnosis.JOBS["plain_graph_growth"]
    job.train(folder, profiled=True)
    assert job.is_named_by(diagnosis.summary(folder)["findings"][0])
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from diagnosis_jobs import JOBS, Job, profile_folder
from timing import row

MEDIAN_SAVING_ERROR, WORST_SAVING_ERROR, WORST_CLOCK_ERROR = 0.10, 0.20, 0.02


class Outcome(NamedTuple):
    job: Job
    findings: list[dict]
    parts: list[dict]
    loop_secs: float  # By the outside clock, in the profiled job.
    clock_error: float | None
    true_saving: float | None

    @property
    def is_right(self) -> bool:
        if self.job.is_healthy:
            return not self.findings
        return bool(self.findings) and self.job.is_named_by(self.findings[0])

    @property
    def claimed_saving(self) -> float | None:
        """A saving that is claimed for another cause does not count."""
        if self.findings and self.findings[0]["kind"] == self.job.kind:
            return self.findings[0].get("saving_share")
        return None

    @property
    def saving_error(self) -> float | None:
        if self.claimed_saving is None or self.true_saving is None:
            return None
        return self.claimed_saving - self.true_saving


def summary(folder: str | os.PathLike) -> dict:
    """What `profhooks summary --json` says of a job that was trained in this folder."""
    command = [sys.executable, "-m", "profhooks", "summary", profile_folder(folder), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def drop_stderr() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def train_apart(job: Job, folder: str, is_verbose: bool = False, **how: bool) -> float:
    """Trains in a process of its own. A fork spares it TensorFlow's import, and is safe while this one runs no op."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), None if is_verbose else drop_stderr) as process:
        return process.submit(job.train, folder, **how).result()


def measure_saving(job: Job) -> float:
    with tempfile.TemporaryDirectory() as slow, tempfile.TemporaryDirectory() as fixed:
        return 1 - train_apart(job, fixed, fixed=True) / train_apart(job, slow)


def diagnose(job: Job, twin_rounds: int, is_verbose: bool) -> Outcome:
    savings = [measure_saving(job) for _ in range(0 if job.is_healthy else twin_rounds)]
    with tempfile.TemporaryDirectory() as folder:
        loop_secs = train_apart(job, folder, is_verbose, profiled=True)
        try:
            said = summary(folder)
        except subprocess.CalledProcessError:  # It has printed why. The job counts as a miss.
            said = {"findings": [{"kind": "(summary failed)"}]}
    log = (said.get("jobs") or [{}])[0]
    clock_error = log["loop_us"] / 1e6 / loop_secs - 1 if log.get("loop_us") else None
    true_saving = statistics.median(savings) if savings else None
    return Outcome(job, said.get("findings", []), log.get("parts", []), loop_secs, clock_error, true_saving)


def percent(share: float | None, style: str = ".0%") -> str:
    return "-" if share is None else format(share, style)


def place(entry: dict) -> str:
    return os.path.basename(entry.get("source") or "-")


def print_columns(*cells: str) -> None:
    print("  {:<33}{:<18}{:<12}{:>7}{:>9}{:>8}{:>8}  {}".format(*cells).rstrip(), flush=True)


def print_outcome(outcome: Outcome, is_verbose: bool) -> None:
    job, first = outcome.job, (outcome.findings or [{"kind": "none"}])[0]
    verdict = "right" if outcome.is_right else "WRONG LINE" if first["kind"] == job.kind else "WRONG KIND"
    print_columns(
        job.name,
        job.kind or "none",
        verdict,
        percent(outcome.claimed_saving),
        percent(outcome.true_saving),
        f"{outcome.loop_secs:.1f} s",
        percent(outcome.clock_error, "+.1%"),
        "" if outcome.is_right else f"said {first['kind']} at {place(first)}",
    )
    if not is_verbose:
        return
    if not job.is_healthy:
        print(f"      expected at {os.path.basename(job.file)}:{','.join(map(str, job.cause_lines))}")
    for part in outcome.parts:
        share = part["total_us"] / 1e6 / outcome.loop_secs
        print(f"      {share:>6.1%} {part['kind']:<14}{part['name'] or '-'} x{part['count']} at {place(part)}")
    for finding in outcome.findings:
        print(f"      {finding['kind']} at {place(finding)}, saving {percent(finding.get('saving_share'))}")
        print(f"        {finding.get('message')}\n        {finding.get('advice')}", flush=True)


def print_totals(outcomes: list[Outcome], has_twins: bool) -> bool:
    """Says whether every target is met. A figure that a job lacks misses its target."""
    planted = [outcome for outcome in outcomes if not outcome.job.is_healthy]
    healthy = [outcome for outcome in outcomes if outcome.job.is_healthy]
    rows = []
    for label, group in (("Named first, by kind and line", planted), ("Healthy jobs with no finding", healthy)):
        if group:
            right = sum(outcome.is_right for outcome in group)
            rows.append((label, f"{right} of {len(group)}", "all", right == len(group)))

    def add_error(label: str, errors: list[float | None], pick, limit: float) -> None:
        known = [abs(error) for error in errors if error is not None]
        value = pick(known) if known else None
        is_met = len(known) == len(errors) and value <= limit
        rows.append((f"{label} ({len(known)} of {len(errors)} jobs)", percent(value, ".1%"), f"{limit:.0%}", is_met))

    if planted and has_twins:
        errors = [outcome.saving_error for outcome in planted]
        add_error("Saving's error in points, median", errors, statistics.median, MEDIAN_SAVING_ERROR)
        add_error("Saving's error in points, worst", errors, max, WORST_SAVING_ERROR)
    add_error("loop_us against the clock, worst", [outcome.clock_error for outcome in outcomes], max, WORST_CLOCK_ERROR)
    for cells in rows:
        row(*cells)
    return all(is_met for *_, is_met in rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="run the jobs whose name or expected kind holds one of these")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each job's log, parts and findings")
    parser.add_argument("--no-twins", action="store_true", help="do not measure the true savings")
    parser.add_argument("--rounds", type=int, default=1, help="take the median of this many true savings")
    arguments = parser.parse_args()
    words = {name: f"{name} {job.kind or ''}" for name, job in JOBS.items()}
    for wanted in arguments.names:
        if not any(wanted in text for text in words.values()):
            parser.error(f"no job matches {wanted!r}; the jobs are {', '.join(JOBS)}")
    chosen = [job for job in JOBS.values() if any(wanted in words[job.name] for wanted in arguments.names or [""])]
    twin_rounds = 0 if arguments.no_twins else arguments.rounds

    print_columns("job", "expected", "verdict", "saving", "measured", "loop", "loop_us", "")
    outcomes = []
    for job in chosen:
        if job.can_run:
            outcomes.append(diagnose(job, twin_rounds, arguments.verbose))
            print_outcome(outcomes[-1], arguments.verbose)
    print(f"Ran {len(outcomes)} jobs, and skipped {len(chosen) - len(outcomes)} that this TensorFlow cannot run")
    return 0 if outcomes and print_totals(outcomes, has_twins=twin_rounds > 0) else 1


if __name__ == "__main__":
    sys.exit(main())
