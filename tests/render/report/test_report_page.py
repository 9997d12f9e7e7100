"""The page as a whole: its figures, its size, the keyboard and small screens."""

import json

import invented_jobs
import pytest
import support
import synthetic
from pages import HOSTILE, column, expect, step
from synthetic import op

import profhooks
from profhooks.trace.job_log import Stretch

CUT_OFF = """() => [...document.querySelectorAll("main *, header *")].filter((node) => {
  const box = node.getBoundingClientRect();
  const frame = (node.closest("svg, section") ?? document.body).getBoundingClientRect();
  const scrolls = node.matches(".scroll, #account-bar span") && node.scrollWidth > node.clientWidth;
  return box.width && (box.left < frame.left - 1 || box.right > Math.min(frame.right + 1, innerWidth) || scrolls);
}).map((node) => node.outerHTML.slice(0, 100))"""


def test_figures_equal_the_commands_on_a_real_gpu_trace(visit, report, command):
    path = support.real_traces() / "alexnet_gpu_layout_a.pbtxt"
    page = visit(report(path))
    (time,), (memory,) = (json.loads(command(name, path, "--json")[1])["traces"] for name in ("summary", "memory"))
    for table, rows, key in (
        ("ops", time["ops"], "total_us"),
        ("tensors", memory["allocators"][0]["at_peak"], "bytes"),
    ):
        cells = page.locator(f"#{table} tbody td:nth-child(2)").all()
        assert [int(cell.get_attribute("data-value")) for cell in cells] == [row[key] for row in rows[:10]]
    assert page.inner_text("#step-time .figure") == f"{time['wall_us'] / 1000:.2f} ms"


def test_train_ops_and_workers_are_told_apart(visit, report):
    page = visit(
        report(
            [step(1, ("critic",), "worker:0"), step(1, ("critic",), "worker:1"), step(2, ("generator",), "worker:0")]
        )
    )
    assert len({line.get_attribute("stroke") for line in page.locator("#time-history polyline").all()}) == 3
    assert "critic on worker:1" in page.inner_text("#groups")


def test_tables_sort_and_filter_and_names_stay_text(page):
    page.click("#ops th:has-text('Time') button")
    assert column(page, "ops", 1) == [HOSTILE, "net/first", "next", "net/deep/second"]
    page.fill("#ops-filter", "conv2d")
    page.fill("#tensors-filter", "first")
    assert (column(page, "ops", 1), column(page, "tensors", 1)) == (["net/deep/second"], ["net/first"])


def test_a_huge_trace_stays_small(visit, report):
    rows = [
        op(
            f"tower{n % 97}/layer{n}/MatMul",
            3 * n,
            2 + n % 7,
            "MatMul",
            records=[(3 * n, 64 + n), (3 * n + 999, -64 - n)],
        )
        for n in range(100_000)
    ]
    path = report([synthetic.trace(rows)])
    assert path.stat().st_size < 10**7
    assert "100,000 rows" in visit(path).inner_text("#ops")


def test_a_long_job_says_what_is_left_out(tmp_path, visit, report):
    traces = [step(number) for number in range(100)]
    assert "76 traces is left out" in visit(report(traces)).inner_text("#omissions")
    sink = profhooks.HtmlReportSink(tmp_path / "live.html")
    for trace in traces:
        sink(trace)
    sink.flush()
    assert "The job took 100 traces" in visit(tmp_path / "live.html").inner_text("#omissions")


def test_results_are_tables_in_a_notebook(tmp_path, visit):
    markup = "".join(analyze(step(1))._repr_html_() for analyze in (profhooks.analyze_time, profhooks.analyze_memory))
    (tmp_path / "cell.html").write_text(markup)
    cells = visit(tmp_path / "cell.html").locator("td").all_text_contents()
    assert {HOSTILE, "4.00 ms", "2.0 MiB"} <= set(cells)


def test_a_step_is_selected_by_mouse_and_keyboard(page):
    page.click('#time-history [data-trace="2"]')
    expect(page.locator("#step-facts")).to_contain_text("This step 10.03 ms")
    for key in ("Home", "Enter"):
        page.press("#memory-history svg", key)
    expect(page.locator("#step-facts")).to_contain_text("This step 10.01 ms")
    expect(page.locator("#memory-history svg")).to_be_focused()


def test_a_chart_is_one_tab_stop(page):
    for chart in ("#time-history svg", "#memory-history svg", "#timeline", "#flame button >> nth=0"):
        page.focus(chart)
        page.keyboard.press("Tab")
        assert not page.locator(chart).evaluate(
            "(node) => node.closest('#flame, svg, canvas').matches(':focus-within')"
        )
    page.focus("#flame button >> nth=0")
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#flame button:focus")).to_have_text("net  6.02 ms")


def test_nothing_is_cut_off_on_a_phone_in_either_theme(visit, report, tmp_path):
    long = "a_very_long_name_" * 6
    parts = invented_jobs.steps(690), invented_jobs.part("python", 310, long, f"/src/{long}.py:1")
    job = invented_jobs.log(*parts, history=(Stretch(1, 9000, 9000, 1, 1, 1),) * 100, first_step=10**6)
    traces = [step(number, (long,)) for number in (10, 20)]
    path = report(synthetic.save(invented_jobs.save(tmp_path / long, job), traces))
    pages = [visit(path, 380, "#memory=all&search=net", color_scheme=scheme) for scheme in ("light", "dark")]
    assert len({page.evaluate("getComputedStyle(document.body).backgroundColor") for page in pages}) == 2
    assert [page.evaluate(CUT_OFF) for page in pages] == [[], []]


@pytest.mark.parametrize(
    "name", ["keras_gpu_19_steps.xplane.pb", "keras_no_cupti.xplane.pb", "xla_8_gpus.xplane.pb", "timeline_gpu.json"]
)
def test_real_profiles_and_timelines_open_on_a_phone(visit, report, command, name):
    path = support.real_profiles() / name
    page, summary = visit(report(path), 380), json.loads(command("summary", path, "--json")[1])
    assert all(finding["message"] in page.inner_text("#findings") for finding in summary["findings"])
    assert column(page, "ops", 1)[0] == summary["traces"][int(page.input_value("#trace"))]["ops"][0]["name"]
    assert page.evaluate(CUT_OFF) == []


@pytest.mark.parametrize(
    "limits, status, told",
    [
        (["--max-time-increase", 5], 1, ["Gate failed", "Limits: time may rise 5%."]),
        (
            ["--max-time-increase", 150, "--max-memory-increase", 2.5],
            0,
            ["Gate passed", "Limits: time may rise 150%, memory may rise 2.5%."],
        ),
        ([], 0, ["No limit was set"]),
    ],
)
def test_the_comparison_page(tmp_path, visit, command, limits, status, told):
    old, new = (synthetic.save(tmp_path / f"<b>{scale}", [step(0, scale=scale)] * 3) for scale in (1, 2))
    assert command("diff", old, new, "--html", tmp_path / "diff.html", *limits)[0] == status
    page = visit(tmp_path / "diff.html", 380)
    assert page.locator(".figure").all_text_contents() == ["+100.0%", "+0.0%"]
    assert page.locator("#verdict h2, #verdict p").all_text_contents()[: len(told)] == told
    assert page.locator("#sides p").all_text_contents() == [f"OLD{old}", f"NEW{new}"]
    assert HOSTILE in page.inner_text("main") and page.evaluate(CUT_OFF) == []
