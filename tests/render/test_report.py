import json
import shutil

import invented_jobs
import pytest
import support
import synthetic
from synthetic import op

import profhooks

sync_api = pytest.importorskip("playwright.sync_api", reason="the page is the same on every Python; newer ones test it")

HOSTILE = '</script><img src=x onerror="document.title=1">{{script}}'


def step(number, fetches=("train",), task=None, scale=1):
    """Waits for input, runs a chain of two ops beside a short one, and peaks at 3 MiB in the second."""
    us, mib = 1000 * scale, 2**20
    rows = [
        op("next", 0, 4 * us, "IteratorGetNext"),
        op("net/first", 4 * us, 2 * us, "MatMul", ["next"], [(4 * us, mib), (9 * us, -mib)]),
        op(HOSTILE, 4 * us, us, "Relu", ["next"]),
        op(
            "net/deep/second", 6 * us, 4 * us + number, "Conv2D", ["net/first"], [(7 * us, 2 * mib), (8 * us, -2 * mib)]
        ),
    ]
    rows[1]["output"] = [{"tensor_description": {"dtype": 1, "shape": {"dim": [{"size": 512}] * 2}}}]
    return synthetic.trace(rows, number, fetches=fetches, task=task)


@pytest.fixture(scope="module")
def browser():
    path = support.need(
        shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome"), "Chromium"
    )
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    problems, pages = [], []

    def open_page(path, width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        pages.append(page)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request", lambda request: request.url.startswith((path.as_uri(), "data:")) or problems.append(request.url)
        )
        page.goto(path.as_uri())
        if page.locator("#timeline").count():
            page.wait_for_selector("body[data-trace]")
        assert page.locator("img").count() == 0
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture
def report(tmp_path, command):
    def write(traces):
        folder = synthetic.save(tmp_path / "traces", traces) if isinstance(traces, list) else traces
        assert command("report", folder, "-o", tmp_path / "report.html")[0] == 0
        return tmp_path / "report.html"

    return write


@pytest.fixture
def page(visit, report):
    return visit(report([step(10), step(20), step(30)]))


def column(page, table, number):
    return page.locator(f"#{table} tbody td:nth-child({number})").all_text_contents()


def point_at(page, share, y):
    """On the timeline; a negative `y` counts from its foot."""
    page.locator("#timeline").scroll_into_view_if_needed()
    box = page.locator("#timeline").bounding_box()
    return box["x"] + share * box["width"], box["y"] + y % box["height"]


def test_the_first_screen_gives_the_answer(page, tmp_path, command):
    assert page.inner_text("#step-time .figure") == "10.02 ms" and page.inner_text("#peak-memory .figure") == "3.0 MiB"
    (finding,) = json.loads(command("summary", tmp_path / "traces", "--json")[1])["findings"]
    assert finding["message"] in page.inner_text("#findings")
    assert page.locator("#findings a").bounding_box()["y"] < 800
    page.click("#findings a")
    page.wait_for_selector("#step:target")
    assert page.input_value("#trace") == "1"


@pytest.mark.parametrize("trace_count", [0, 2])
def test_the_page_gives_the_account_and_the_findings_of_a_job_log(visit, report, tmp_path, trace_count):
    job = invented_jobs.log(invented_jobs.steps(600), invented_jobs.part("python", 400, HOSTILE))
    folder = synthetic.save(invented_jobs.save(tmp_path / "job", job), [step(number) for number in range(trace_count)])
    text = visit(report(folder)).inner_text("body")
    assert "Of 1.00 s of training: steps 60%, Python 40%." in text
    findings = profhooks.analyze_job(folder)[0].findings
    assert len(findings) == 1 + bool(trace_count) and all(finding.message in text for finding in findings)


def test_figures_equal_the_commands_on_a_real_gpu_trace(visit, report, command):
    path = support.real_traces() / "alexnet_gpu_layout_a.pbtxt"
    page = visit(report(path))
    (time,), (memory,) = (json.loads(command(name, path, "--json")[1])["traces"] for name in ("summary", "memory"))
    for table, rows, key in (
        ("ops", time["ops"], "total_us"),
        ("tensors", memory["allocators"][0]["at_peak"], "bytes"),
    ):
        cells = page.locator(f"#{table} tbody td:nth-child(2)").all()
        assert [int(cell.get_attribute("data-value")) for cell in cells] == [row[key] for row in rows[:12]]
    assert page.inner_text("#step-time .figure") == f"{time['wall_us'] / 1000:.2f} ms"


def test_a_step_is_selected_by_mouse_and_keyboard(page):
    page.click('#time-history [data-trace="2"]')
    sync_api.expect(page.locator("#step-facts")).to_contain_text("This step: 10.03 ms. Critical path: 10.03 ms")
    page.press('#memory-history [data-trace="0"]', "Enter")
    sync_api.expect(page.locator("#step-facts")).to_contain_text("10.01 ms")


def test_train_ops_and_workers_are_told_apart(visit, report):
    page = visit(
        report(
            [step(1, ("critic",), "worker:0"), step(1, ("critic",), "worker:1"), step(2, ("generator",), "worker:0")]
        )
    )
    assert len({line.get_attribute("stroke") for line in page.locator("#time-history polyline").all()}) == 3
    assert "critic on worker:1" in page.inner_text("#groups")


def test_the_timeline_zooms_pans_and_describes(page):
    page.mouse.move(*point_at(page, 0.55, 48))
    assert page.inner_text("#tooltip").splitlines() == [
        "net/first",
        "MatMul on CPU:0 (ops)",
        "2.00 ms, from 4.00 ms, on the critical path",
        "float32[512,512]",
    ]
    page.press("#timeline", "+")
    page.press("#timeline", "ArrowRight")
    assert page.inner_text("#window") == "Showing 3.51 ms to 8.52 ms"
    page.mouse.move(*point_at(page, 0.1, 48))
    page.mouse.down()
    page.mouse.move(*point_at(page, 0.9, 48))
    page.mouse.up()
    assert page.inner_text("#window") == "Showing 0 µs to 5.01 ms"
    page.mouse.wheel(0, 2000)
    sync_api.expect(page.locator("#window")).to_have_text("Showing 0 µs to 10.02 ms")
    page.check("#only-critical")
    for _ in range(3):
        page.press("#timeline", "n")
    assert page.inner_text("#tooltip").startswith("net/deep/second")


def test_hovering_shows_a_real_ops_source_line(tmp_path, visit, graph):
    hook = profhooks.TraceHook(every_n_steps=2, sinks=[profhooks.HtmlReportSink(tmp_path)])
    support.train([hook], 5, support.sleeper(0.2, support.tiny_model()[1], "slow"))
    page = visit(tmp_path / "report.html")
    for lane in range(3):
        page.mouse.move(*point_at(page, 0.6, 48 + 20 * lane))
        if page.is_visible("#tooltip"):
            break
    assert "PyFunc" in page.inner_text("#tooltip") and "support.py:" in page.inner_text("#tooltip")


def test_clicking_memory_lists_what_is_alive(page):
    assert column(page, "tensors", 1) == ["net/deep/second", "net/first"]
    page.mouse.click(*point_at(page, 0.5, -20))
    assert column(page, "tensors", 1) == ["net/first"] and "1.0 MiB" in page.inner_text("#tensors-title")
    page.click("#to-peak")
    assert len(column(page, "tensors", 1)) == 2


def test_flame_graphs(page):
    page.click('#flame [aria-label^="net:"]')
    assert page.locator("#flame button").all_text_contents() == [
        "net  6.02 ms",
        "deep  4.02 ms",
        "second  4.02 ms",
        "first  2.00 ms",
    ]
    page.click("#flame-memory")
    assert page.locator("#flame button").all_text_contents()[:3] == ["all  3.0 MiB", "net  3.0 MiB", "deep  2.0 MiB"]


def test_tables_sort_and_filter_and_names_stay_text(page):
    page.click("#ops th:has-text('Time') button")
    assert column(page, "ops", 1) == [HOSTILE, "net/first", "next", "net/deep/second"]
    page.fill("#ops-filter", "conv2d")
    page.fill("#tensors-filter", "first")
    assert (column(page, "ops", 1), column(page, "tensors", 1)) == (["net/deep/second"], ["net/first"])


def test_dark_and_narrow(visit, report):
    path = report([step(10), step(20)])
    pages = [visit(path, 380, color_scheme=scheme) for scheme in ("light", "dark")]
    assert len({page.evaluate("getComputedStyle(document.body).backgroundColor") for page in pages}) == 2
    assert [page.evaluate("document.documentElement.scrollWidth") for page in pages] == [380, 380]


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


def test_the_comparison_page(tmp_path, visit, command):
    old, new = (synthetic.save(tmp_path / str(scale), [step(0, scale=scale)] * 3) for scale in (1, 2))
    assert command("diff", old, new, "--html", tmp_path / "diff.html", "--max-time-increase", 5)[0] == 1
    page = visit(tmp_path / "diff.html")
    assert page.locator(".figure").all_text_contents() == ["+100.0%", "+0.0%"]
    assert "Gate failed" in page.inner_text("main") and HOSTILE in page.inner_text("main")


def test_results_are_tables_in_a_notebook(tmp_path, visit):
    markup = "".join(analyze(step(1))._repr_html_() for analyze in (profhooks.analyze_time, profhooks.analyze_memory))
    (tmp_path / "cell.html").write_text(markup)
    cells = visit(tmp_path / "cell.html").locator("td").all_text_contents()
    assert {HOSTILE, "4.00 ms", "2.0 MiB"} <= set(cells)
