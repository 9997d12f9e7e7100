"""Each command of release 0.1.0, with each of its options and exit statuses."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from released_surface import TEXT, command, printed

import profhooks

TRAINING_SCRIPT = """
import sys
import tensorflow.compat.v1 as tf

with tf.Graph().as_default():
    train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(tf.Variable(1.0)))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(12):
            session.run(train)
print(sys.argv[1:])
"""


def json_of(*arguments):
    return json.loads(printed(*arguments, "--json"))


def run_in(folder, arguments):
    """`profhooks run` patches its process, so it gets one of its own."""
    environment = dict(os.environ, PYTHONPATH=str(Path(profhooks.__file__).resolve().parent.parent))
    line = [sys.executable, "-m", "profhooks", "run", *arguments.split()]
    return subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True, timeout=400)


def test_version_and_help():
    assert printed("--version") == f"profhooks {profhooks.__version__}\n"
    for name in ("summary", "memory", "report", "chrome", "diff", "predict", "run"):
        assert name in printed("--help")
        assert command(name, "--help")[0] == 0


@pytest.mark.parametrize(
    "name, grouping, shown",
    [
        ("summary", "op", "layer/slow"),
        ("summary", "type", "PyFunc"),
        ("summary", "scope", "layer"),
        ("summary", "phase", "forward"),
        ("memory", "op", "layer/MatMul"),
        ("memory", "role", "activations"),
        ("memory", "scope", "layer"),
    ],
)
def test_by(name, grouping, shown):
    assert shown in printed(name, TEXT, "--by", grouping)


@pytest.mark.parametrize("arguments", [["summary"], ["memory"], ["predict"], ["diff", TEXT / "trace-2.pbtxt"]])
def test_top(arguments):
    assert len(printed(*arguments, TEXT, "--top", 1)) < len(printed(*arguments, TEXT))


def test_memory_step():
    assert printed("memory", TEXT, "--step", 3) == printed("memory", TEXT) != printed("memory", TEXT, "--step", 2)


@pytest.mark.parametrize(
    "arguments, name, start",
    [
        (["memory", TEXT, "--plot"], "memory.png", b"\x89PNG"),
        (["predict", TEXT, "--plot"], "fit.svg", b"<?xml"),
        (["report", TEXT, "-o"], "page.html", b"<!doctype html"),
        (["report", TEXT, "--output"], "page.html", b"<!doctype html"),
        (["diff", TEXT, TEXT, "--html"], "diff.html", b"<!doctype html"),
    ],
)
def test_files_written(arguments, name, start, tmp_path):
    assert command(*arguments, tmp_path / name)[0] == 0
    assert (tmp_path / name).read_bytes().lower().startswith(start.lower())


def test_the_report_has_a_default_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("report", TEXT)[0] == 0
    assert os.listdir() == ["report.html"]


def test_chrome(tmp_path):
    assert command("chrome", TEXT, "-o", tmp_path / "all.json")[0] == 0
    assert command("chrome", TEXT, "--output", tmp_path / "all.json.gz")[0] == 0
    timeline = json.loads((tmp_path / "all.json").read_text())
    assert timeline["traceEvents"]
    assert timeline == json.loads(gzip.decompress((tmp_path / "all.json.gz").read_bytes()))


def test_diff_exits_with_1_past_a_limit(released_inputs):
    times = ("diff", released_inputs / "fast", released_inputs / "slow")  # The step takes 2.15 times as long.
    peaks = ("diff", TEXT / "trace-2.pbtxt", TEXT / "trace-3.pbtxt")  # The peak is 1.98 times as high.
    for arguments, option in ((times, "--max-time-increase"), (peaks, "--max-memory-increase")):
        statuses = [command(*arguments, *limit)[0] for limit in ([], [option, "50%"], [option, 150])]
        assert statuses == [0, 1, 0]


def test_predict_from_traces():
    sized = ("predict", f"1={TEXT / 'trace-2.pbtxt'}", f"2={TEXT / 'trace-3.pbtxt'}")
    assert [each["batch_size"] for each in json_of(*sized)["measured"]] == [1, 2]
    assert json_of("predict", TEXT, "--batch-size", 999)["batch_size"] == 999
    usual = json_of("predict", TEXT, "--budget", "16MiB")
    tight = json_of("predict", TEXT, "--budget", "16MiB", "--headroom", 10)
    assert (usual["budget_bytes"], usual["headroom"], tight["headroom"]) == (2**24, 0.35, 0.1)
    assert usual["max_batch_size"] < tight["max_batch_size"]


def test_predict_from_a_graph(released_inputs):
    device = "type=GPU,frequency_mhz=1000,cores=100,architecture=7"
    graph = ("predict", released_inputs / "model.meta")
    named = json_of(*graph, "--fetch", "train", "--input-shape", "x:0=256,64", "--device", device)
    assert named["peak_bytes"] == json_of(*graph, "--batch-size", 256)["peak_bytes"]
    assert json_of(*graph, "--batch-size", 256, "--trace", TEXT)["measured_bytes"] > 0
    assert "/device:GPU:0" in printed(*graph, "--batch-size", 256)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["summary"],
        ["summary", "missing"],
        ["summary", TEXT, "--top", 0],
        ["summary", TEXT, "--json", "--csv"],
        ["memory", "missing"],
        ["memory", TEXT, "--step", 99],
        ["report", "missing"],
        ["chrome", TEXT],
        ["diff", TEXT, "missing"],
        ["predict", TEXT / "trace-2.pbtxt"],
        ["predict", TEXT, "--budget", "much"],
        ["predict", TEXT, "--budget", "16MiB", "--headroom", 100],
        ["predict", TEXT, "--fetch", "train"],
        ["run", "--output-dir", "out"],
    ],
)
def test_bad_usage_or_input_exits_with_2_and_one_message(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, output, errors = command(*arguments)
    assert (status, output, len(errors.splitlines())) == (2, "", 1)


def test_run_a_script(tmp_path):
    (tmp_path / "train.py").write_text(TRAINING_SCRIPT)
    result = run_in(
        tmp_path,
        "--output-dir out --sinks run_metadata,html --every-n-steps 4 --warmup-steps 1 --burst-steps 2 --max-traces 3 "
        "--trace-level SOFTWARE_TRACE --partition-graphs --batch-size 8 --keep-last 2 --keep-bytes 1GiB --chief-only "
        "--stagger --report-tensors-on-oom --max-queued-traces 8 --flush-timeout-secs 300 train.py --its-own 1",
    )
    assert (result.returncode, result.stdout) == (0, "['--its-own', '1']\n"), result.stderr
    assert [trace.step for trace in profhooks.load(tmp_path / "out")] == [5, 8]
    assert (tmp_path / "out" / "report.html").exists()


@pytest.mark.parametrize("ending, status", [("raise SystemExit(7)", 7), ("raise ValueError", 1)])
def test_run_a_module_which_keeps_its_exit_status(ending, status, tmp_path):
    (tmp_path / "job.py").write_text(f"print('started')\n{ending}")
    result = run_in(
        tmp_path,
        "--output-dir out --every-n-secs 60 --at-steps 10,500 --trigger-file now --trigger-signal SIGUSR1 "
        "--slow-step-factor 2.5 -m job",
    )
    assert (result.returncode, result.stdout) == (status, "started\n"), result.stderr
