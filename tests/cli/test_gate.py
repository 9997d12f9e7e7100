"""`diff` as a gate: on job logs, on unrelated jobs, and behind a closed pipe."""

import json
import os
import random
import subprocess
import sys

import pytest
import synthetic
from synthetic import op

from profhooks.analysis.diff.change import change_of_medians
from profhooks.analysis.diff.gate import diff_of
from profhooks.storage.job_logs import write_job_log
from profhooks.trace.job_log import JobLog, Part, Stretch

TIME_GATE = "--max-time-increase=10"
FORWARD = [op("net/a", 0, 100), op("net/b", 100, 100), op("loss", 200, 100)]
TRAINING = [*FORWARD, op("gradients/net/a_grad", 300, 100)]


def log(steps=200, step_us=1000, python_us=0, profiler_us=0, saves_us=(), stalls_us=(), name="train", **more):
    """A log whose steps vary by 10%. `saves_us` and `stalls_us` give the extra time of some steps."""
    seeded, saves_us, stalls_us = random.Random(more.pop("seed", 0)), dict(saves_us), dict(stalls_us)
    runs_us = [round(step_us * seeded.uniform(0.9, 1.1)) + stalls_us.get(n, 0) for n in range(steps)]
    totals_us = [us + python_us + profiler_us + saves_us.get(n, 0) for n, us in enumerate(runs_us)]
    history = [
        Stretch(1, us, us, checkpoint_us=saves_us.get(n, 0), profiler_us=profiler_us) for n, us in enumerate(totals_us)
    ]
    parts = [
        Part("steps", name, None, steps, sum(runs_us)),
        Part("python", "<b>load</b>", "data.py:52", steps, python_us * steps),
        Part("checkpoint", "Saver.save", "train.py:9", len(saves_us), sum(saves_us.values())),
        Part("profiler", "profhooks", None, steps, profiler_us * steps),
    ]
    fields = {"id": "a", "task": None, "unix_time_secs": 1.0, **more}
    used = tuple(part for part in parts if part.total_us)
    return JobLog(steps=steps + 1, startup=(), parts=used, history=tuple(history), **fields)


def traces(rows, *fetches, **info):
    return [synthetic.trace(rows, step, fetches=fetches, **info) for step in range(3)]


@pytest.fixture
def side(tmp_path):
    def write(name, *logs, traced=()):
        (tmp_path / name).mkdir()
        synthetic.save(tmp_path / name, traced)
        for each in logs:
            write_job_log(str(tmp_path / name), each)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "new, status, text",
    [
        (log(python_us=9000), 1, "grew most is python (<b>load</b>, data.py:52), from 0 us to 9.00 ms a step"),
        (log(step_us=1200, seed=1), 1, "grew most is steps,"),
        (log(step_us=500, python_us=900), 1, "grew most is python"),
        (log(saves_us={150: 60_000}), 1, "grew most is checkpoint"),
        (log(stalls_us=dict.fromkeys(range(0, 200, 30), 8000)), 1, "grew most is steps"),
        (log(stalls_us={77: 400_000}), 1, "Gate failed"),
        (log(stalls_us={77: 40_000}), 0, "(within noise); the limit is 10%"),
        (log(step_us=1070), 0, "(increase); the limit is 10%"),
        (log(steps=2000, seed=2, profiler_us=5000), 0, "Gate passed"),
        (log(steps=4, step_us=3000), 0, "not judged: too few steps"),
        (log(name="train, accuracy"), 0, "Gate passed"),
        (log(name="loss"), 2, "OLD runs train and NEW runs loss"),
        (log(steps=0), 2, "Gate has nothing to compare"),
    ],
)
def test_job_logs_alone(side, command, new, status, text):
    result = command("diff", side("old", log()), side("new", new), TIME_GATE)
    assert result[0] == status and text in " ".join(result[1].split())


def test_slow_python_fails_though_the_traces_are_equal(side, command, tmp_path):
    old = side("old", log(), traced=traces(TRAINING, "train"))
    new = side("new", log(python_us=9000), traced=traces(TRAINING, "train"))
    status, output, _ = command("diff", old, new, TIME_GATE, "--json", "--html", tmp_path / "diff.html")
    result = json.loads(output)
    (job,) = result["jobs"]
    assert (status, result["verdict"], result["max_time_increase_pct"]) == (1, "failed", 10)
    assert result["groups"][0]["wall_us"]["increase_pct"] == 0
    assert job["step_us"]["new"] - job["step_us"]["old"] == pytest.approx(9000)
    assert [(part["kind"], part["change"]) for part in job["part_us"]] == [("python", 9000), ("steps", 0)]
    page = (tmp_path / "diff.html").read_text()
    assert "&lt;b&gt;load" in page and "<b>load" not in page and "start to start" in page


def test_the_latest_job_of_each_task_counts():
    old = [log(task="worker:0"), log(task="worker:1")]
    new = [
        log(task="worker:0", unix_time_secs=2.0),
        log(task="worker:0", step_us=9000),
        log(task="worker:1", step_us=2000),
    ]
    diff = diff_of([], [], old, new, max_time_pct=10)
    assert [text[:8] for text in diff.failures + diff.passes] == ["worker:1", "worker:0"]


def test_a_log_on_one_side_leaves_it_to_the_traces():
    diff = diff_of(traces(TRAINING, "train"), traces(TRAINING, "train"), [], [log()], max_time_pct=10)
    assert diff.verdict == "passed" and "Only NEW has a job log" in diff.notes[0]


def test_noise_alone_seldom_fails_a_gate_of_zero():
    diffs = [diff_of([], [], [log(50, seed=n)], [log(50, seed=n + 500)], max_time_pct=0) for n in range(200)]
    assert sum(diff.verdict == "failed" for diff in diffs) <= 4


@pytest.mark.parametrize(
    "new_ms", [[8, 60, 100, 128, 190, 400], [30, 70, 110, 118, 200, 3000], [113, 114, 114, 115, 116, 7]]
)
def test_a_large_change_is_not_lost_in_its_own_spread(new_ms):
    old_ms = [7, 7, 8, 8, 8, 8, 8, 9, 9, 150]
    assert change_of_medians("", old_ms, new_ms, 1).verdict == "increase"
    assert change_of_medians("", new_ms, old_ms, 1).verdict == "decrease"


def test_ranks_see_a_shift_between_sides_that_overlap():
    assert change_of_medians("", list(range(100, 200)), list(range(125, 225)), 1).verdict == "increase"


@pytest.mark.parametrize("has_logs", [False, True])
@pytest.mark.parametrize(
    "rows, fetches, status",
    [
        (FORWARD, ["loss"], 2),
        ([op("other/a", 0, 9), op("gradients/other/a_grad", 9, 9)], ["other"], 2),
        (TRAINING, ["renamed"], 0),
        ([*TRAINING, *(op(f"Adam/update_{n}", 0, 9) for n in range(20))], ["Adam"], 0),
        (FORWARD, ["train", "loss"], 0),
    ],
)
def test_only_the_same_train_op_is_compared(side, command, has_logs, rows, fetches, status):
    old = side("old", *[log(name="train, loss")] * has_logs, traced=traces(TRAINING, "train", "loss"))
    new = side("new", *[log(name=", ".join(fetches))] * has_logs, traced=traces(rows, *fetches))
    result = command("diff", old, new, TIME_GATE)
    assert (result[0], "nothing to compare" in result[2]) == (status, status == 2)
    assert command("diff", old, new)[0] == 0


def test_an_ordinary_step_is_not_compared_with_an_occasional_one():
    old = traces(TRAINING, "train", untraced_total_us=1)
    new = traces(TRAINING, "train", untraced_total_us=1, occasional_fetches=("summary",))
    assert diff_of(old, new, max_time_pct=10).verdict == "nothing to compare"


def test_a_memory_limit_without_memory(side, command):
    assert command("diff", side("old", log()), side("new", log()), TIME_GATE, "--max-memory-increase=5")[0] == 2


@pytest.mark.parametrize("new, status", [(log(step_us=2000), 1), (log(), 0), (log(name="loss"), 2)])
@pytest.mark.parametrize("buffering", [[], ["-u"]])
def test_a_closed_pipe_keeps_the_status(side, buffering, new, status):
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, *buffering, "-m", "profhooks", "diff", side("old", log()), side("new", new), TIME_GATE]
    with open(writer, "wb") as pipe:
        assert subprocess.run(line, stdout=pipe, stderr=pipe).returncode == status
