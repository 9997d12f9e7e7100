"""The first screen, and the job as a whole."""

import json
import mmap
import re

import invented_jobs
import pytest
import support
import synthetic
from invented_jobs import log, part, steps
from pages import HOSTILE, column, expect, step

import profhooks
from profhooks.storage.memory_stats import as_line
from profhooks.trace.input_pipeline import InputPipeline, InputStage
from profhooks.trace.job_log import Stalls, Stretch
from profhooks.trace.records import MemoryStats


def messages(page):
    return page.locator(".finding p:not(.advice)").all_text_contents()


def test_the_first_screen_gives_the_answer(page, tmp_path, command):
    assert page.inner_text("#step-time .figure") == "10.02 ms" and page.inner_text("#peak-memory .figure") == "3.0 MiB"
    assert page.inner_text("#source") == str(tmp_path / "traces")
    (finding,) = json.loads(command("summary", tmp_path / "traces", "--json")[1])["findings"]
    assert messages(page) == [finding["message"]]
    expect(page.locator("#findings a")).to_be_in_viewport()
    page.click("#findings a")
    expect(page.locator("#timeline")).to_be_in_viewport()
    assert page.input_value("#trace") == "1"


@pytest.mark.parametrize("trace_count", [0, 2])
def test_the_account_is_one_bar_above_the_findings(visit, report, tmp_path, trace_count):
    job = log(steps(500), part("python", 200, HOSTILE), part("checkpoint", 300, "save", "/src/io.py:7", count=4))
    folder = synthetic.save(invented_jobs.save(tmp_path / "job", job), [step(number) for number in range(trace_count)])
    page = visit(report(folder))
    segments = page.locator("#account-bar span").all()
    assert [each.inner_text() for each in segments] == ["steps 50%", "checkpoints 30%", "Python 20%"]
    whole = page.locator("#account-bar").bounding_box()
    assert [each.bounding_box()["width"] / whole["width"] for each in segments] == pytest.approx([0.5, 0.3, 0.2], 0.01)
    assert whole["y"] < page.locator("#findings").bounding_box()["y"]
    assert messages(page) == [finding.message for finding in profhooks.analyze_job(folder)[0].findings]
    assert page.locator(".saving .figure").all_text_contents()[:2] == ["30%", "20%"]
    assert page.locator(".finding code").all_text_contents()[:2] == ["io.py:7", "train.py:10"]
    page.locator(".finding a").nth(1).click()
    expect(page.locator("#parts .marked td:first-child")).to_have_text([HOSTILE])
    expect(page.locator("#parts .marked")).to_be_in_viewport()
    assert page.is_visible("#timeline") == bool(trace_count) != page.is_visible("#no-trace")


def test_a_finding_leads_to_its_own_job(visit, report, tmp_path):
    healthy = log(steps(2000), task="worker:0")
    slow = log(steps(500), part("python", 500, "augment"), id="b", task="worker:1")
    page = visit(report(invented_jobs.save(tmp_path / "job", healthy, slow)))
    assert page.inner_text("#account-title") == "Where 2.00 s of training went"
    page.click(".finding a")
    expect(page.locator("#parts .marked td:first-child")).to_have_text(["augment"])
    assert page.inner_text("#account-title") == "Where 1.00 s of training went"


def test_a_slow_start_leads_to_the_start_up(visit, report, tmp_path):
    startup = (part("python", 9000, "load_all", "/src/data.py:3"), part("cold_runs", 300, "train"))
    job = log(steps(500), startup=startup)
    page = visit(report(invented_jobs.save(tmp_path / "job", job)))
    page.click(".finding a")
    expect(page.locator("#startup .marked td:first-child")).to_have_text(["load_all"])


def test_a_job_that_died_in_its_start_up(visit, report, tmp_path):
    page = visit(report(invented_jobs.save(tmp_path / "job", log(steps=0))))
    assert page.inner_text("#account-title") == "The job has not got past its start-up"
    assert column(page, "startup", 2) == ["300.00 ms"]


def test_every_step_is_charted_with_its_pauses(visit, report, tmp_path):
    history = [Stretch(1, 5000, 5000)] * 100
    history[19] = history[59] = Stretch(1, 205_000, 205_000, stall_us=200_000)
    history[39] = Stretch(1, 45_000, 45_000, checkpoint_us=40_000)
    history[79] = Stretch(1, 35_000, 35_000, evaluation_us=30_000)
    parts = steps(900), part("checkpoint", 40, count=1), part("evaluation", 30, count=1)
    job = log(*parts, history=tuple(history), first_step=1000, stalls=Stalls(2, 400_000, (1020, 1060)))
    page = visit(report(invented_jobs.save(tmp_path / "job", job)), 380)
    page.click(".finding a")
    expect(page.locator("#history-chart")).to_be_in_viewport()
    for name, told in [
        ("stall", ["Step 1,020: 205.00 ms", "Stall: 200.00 ms"]),
        ("checkpoint", ["Step 1,040: 45.00 ms", "Checkpoint: 40.00 ms"]),
        ("evaluation", ["Step 1,080: 35.00 ms", "Evaluation: 30.00 ms"]),
    ]:
        marks = page.locator(f'[data-name="{name} marks"]')
        assert marks.get_attribute("d").count("M") == (2 if name == "stall" else 1)
        box = marks.bounding_box()
        page.mouse.move(box["x"] + 2, box["y"] + 5)
        assert page.inner_text("#tooltip").splitlines() == told
    page.press("#history-chart svg", "End")
    assert page.inner_text("#tooltip") == "Step 1,100: 5.00 ms"


def test_the_page_and_the_commands_agree_on_a_leak_in_python(tmp_path, graph, visit, report, command):
    import tensorflow.compat.v1 as tf

    class Leak(tf.train.SessionRunHook):
        kept = ()

        def after_run(self, context, values):
            block = mmap.mmap(-1, 2**20)  # The heap might reuse what earlier tests freed.
            block.write(b"x" * 2**20)
            self.kept += (block,)

    folder = tmp_path / "job"
    support.train([Leak(), profhooks.TraceHook(folder, every_n_steps=50), profhooks.MemoryStatsHook(folder, 5)], 200)
    (finding,) = json.loads(command("memory", folder, "--json")[1])["findings"]
    assert finding["bytes_per_step"] == pytest.approx(2**20, rel=0.3)
    assert finding in json.loads(command("summary", folder, "--json")[1])["findings"]
    assert finding["message"] in [each.message for each in profhooks.analyze_job(folder)[0].findings]
    page = visit(report(folder))
    assert finding["message"] in messages(page)
    page.click(".finding:has-text('Memory growth') a")
    expect(page.locator("#levels polyline").first).to_be_in_viewport()
    expect(page.locator("#levels-legend")).to_contain_text("resident set")


def test_polled_memory_alone_makes_a_page_and_the_sink_reads_it(tmp_path, visit, report):
    folder = tmp_path / "job"
    folder.mkdir()
    sink = profhooks.HtmlReportSink(folder)
    # The second session ran before this job began.
    records = [
        MemoryStats(at, None, session, secs, (), at * rate_bytes)
        for session, secs, rate_bytes in (("now", invented_jobs.START_SECS + 1, 2**20), ("old", 5.0, 2**22))
        for at in range(100)
    ]
    (folder / "allocator-stats.jsonl").write_text("\n".join(map(as_line, records)))
    assert "grows by 4.0 MiB a step" in messages(visit(report(folder)))[0]
    sink(log(steps(500)))
    sink.flush()
    assert "grows by 1.0 MiB a step" in messages(visit(folder / "report.html"))[0]


def test_layers_and_lines_are_those_of_the_summary(tmp_path, graph, visit, report, command):
    import tensorflow.compat.v1 as tf

    values = tf.random.normal([256, 256])
    for name in ("encoder", "decoder"):
        with tf.variable_scope(name):
            values = tf.matmul(values, tf.get_variable("kernel", [256, 256]))
    train = tf.train.AdamOptimizer().minimize(tf.reduce_sum(values), tf.train.get_or_create_global_step())
    support.train([profhooks.TraceHook(tmp_path / "job", at_steps=[3])], 5, train)
    page = visit(report(tmp_path / "job"))
    (time,) = json.loads(command("summary", tmp_path / "job", "--json")[1])["traces"]
    for table, rows in (("layers", time["by_layer"]), ("lines", time["by_source"])):
        cells = page.locator(f"#{table} tbody td:nth-child(2)").all()
        assert [float(cell.get_attribute("data-value")) for cell in cells] == [row["total_us"] for row in rows[:10]]
    assert {"encoder", "decoder"} <= set(column(page, "layers", 1))
    page.locator("#lines a").first.click()
    expect(page.locator("#marks-text")).to_have_text(re.compile(r"[1-9]\d* bars? marked: “test_report_job.py:\d+”"))
    page.click("#memory-choices :text('Variables')")
    assert [column(page, "tensors", number)[0] for number in (2, 3)] == ["256.0 KiB", "512.0 KiB"]


def test_an_input_finding_leads_to_the_stage_that_holds_it_up(tmp_path, visit):
    trace = step(1)
    trace.input_pipeline = InputPipeline(
        (
            InputStage("BatchV2", "/src/data.py:9", 40, 1),
            InputStage("Map(decode)", "/src/data.py:8", 3900, 1, is_bottleneck=True, consumer=0),
        )
    )
    sink = profhooks.HtmlReportSink(tmp_path)
    sink(trace)
    sink.flush()
    page = visit(tmp_path / "report.html")
    page.click("text=See the stages")
    expect(page.locator("#input .marked td")).to_have_text(["Map(decode)", "3.90 ms", "1", "data.py:8", "bottleneck"])
    expect(page.locator("#input .marked")).to_be_in_viewport()
    assert column(page, "input", 1) == ["Map(decode)", "BatchV2"]
