"""The timeline: its controls, its marks, and the view in the URL."""

import pytest
import support
import synthetic
from pages import HOSTILE, bars, column, expect, lit, point_at, show_trace, step
from synthetic import op

import profhooks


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
    page.keyboard.down("Control")
    page.mouse.wheel(0, 2000)
    page.keyboard.up("Control")
    expect(page.locator("#window")).to_have_text("Showing 0 µs to 10.02 ms")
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


def test_the_wheel_scrolls_the_page_after_a_click_on_the_curve(page):
    page.mouse.click(*point_at(page, 0.5, -20))
    page.mouse.wheel(0, -5000)
    expect(page.locator("h1")).to_be_in_viewport()
    assert page.inner_text("#window") == "Showing 0 µs to 10.02 ms"


def test_back_returns_to_the_step_and_the_address_can_be_shared(page, visit, tmp_path):
    show_trace(page, 2)
    page.click("#zoom-in")
    page.check("#only-critical")
    address = page.url
    page.goto("data:text/html,elsewhere")
    page.go_back()
    for each in (page, visit(tmp_path / "report.html", view=address[address.index("#") :])):
        expect(each.locator("#step-facts")).to_contain_text("This step 10.03 ms")
        expect(each.locator("#trace option:checked")).to_have_text("Step 30")
        assert each.inner_text("#window") == "Showing 2.51 ms to 7.52 ms" and each.is_checked("#only-critical")


def test_back_undoes_a_link(page):
    show_trace(page, 0)
    page.click("#findings a")
    page.wait_for_selector('body[data-trace="1"]')
    page.go_back()
    page.wait_for_selector('body[data-trace="0"]')
    assert page.input_value("#trace") == "0" and not page.is_visible("#marks")


@pytest.mark.parametrize(
    "view", ["#step", "#trace=99&job=3&finding=-1&span=x&from=1e99&memory=constructor&scope=no&at=h1"]
)
def test_an_address_from_another_report_still_opens(visit, report, view):
    page = visit(report([step(10)]), view=view)
    assert page.inner_text("#window") == "Showing 0 µs to 10.01 ms" and len(column(page, "tensors", 1)) == 2


def test_sorting_and_zoom_survive_a_change_of_step_or_size(page):
    page.click("#ops th:has-text('Time') button")
    page.click("#zoom-in")
    page.click('#flame [aria-label^="net:"]')
    show_trace(page, 0)
    wide = page.get_attribute("#time-history svg", "width")
    page.set_viewport_size({"width": 900, "height": 800})
    expect(page.locator("#time-history svg")).not_to_have_attribute("width", wide)
    assert column(page, "ops", 1) == [HOSTILE, "net/first", "next", "net/deep/second"]
    assert page.inner_text("#window").startswith("Showing 2.50 ms to 7.5")
    assert page.locator("#flame button").first.text_content() == "net  6.01 ms"


def test_the_critical_path_keeps_its_copies_on_four_gpus(visit, report):
    path = support.real_traces() / "matmul_four_gpus_layout_b.json"
    page = visit(report(path))
    assert all(is_full for _, _, is_full in bars(page))
    page.check("#only-critical")
    assert [track for _, track in lit(page)].count("copies") == 3  # To one GPU, on to another, and back.
    assert {name for name, track in lit(page) if track.startswith("kernels")} == {"MatMul_2", "MatMul_5"}
    lit_us = page.evaluate(
        """() => {
          const { slices, tracks } = timeline.detail;
          const isWork = (index) => timeline.isLit(index) && tracks[slices.track[index]].name !== "dispatch";
          return indexesOf(slices.name).filter(isWork).reduce((sum, index) => sum + slices.duration_us[index], 0);
        }"""
    )
    assert lit_us == pytest.approx(profhooks.analyze_time(profhooks.load(path)[0]).critical_path.total_us, rel=0.01)


def test_a_gpu_that_only_copies_is_idle(visit, report):
    page = visit(report(support.real_traces() / "copies_only_layout_b.json"))
    assert "GPU:0 0% busy" in page.inner_text("#step-facts").replace("\n", " ")


def test_the_evidence_for_transfers_is_the_copies(visit, report):
    page = visit(report(support.real_traces() / "matmul_four_gpus_layout_b.json"))
    page.click(".finding:has-text('Transfer bound') a")
    expect(page.locator("#marks")).to_be_in_viewport()
    assert all(is_full == (track == "copies") for _, track, is_full in bars(page)) and lit(page)


def test_the_evidence_for_tiny_ops_is_those_ops(visit, report):
    rows = [op("large", 0, 400), *(op(f"tiny{at}", 400 + 10 * at, 9) for at in range(600))]
    page = visit(report([synthetic.trace(rows)]))
    page.click(".finding:has-text('Many tiny ops') a")
    expect(page.locator("#marks-text")).to_contain_text("600 bars marked")
    for _ in range(3):
        page.dblclick("#timeline", position={"x": 1, "y": 5})
    page.press("#timeline", "ArrowRight")
    assert {(name[:4], is_full) for name, _, is_full in bars(page) if name != "large"} == {("tiny", True)}
    page.click("#zoom-reset")
    assert bars(page) == [["large", "ops", False]]


def test_the_search_finds_names_and_types(page):
    for text, found in (("NET/", ["net/deep/second", "net/first"]), ("conv2d", ["net/deep/second"]), ("none", [])):
        page.fill("#search", text)
        assert [name for name, _ in lit(page)] == found
    page.click("#clear-marks")
    assert len(lit(page)) == 4 and page.input_value("#search") == ""


def test_a_table_row_leads_to_its_op(visit, report):
    rows = [op("add_1", 0, 90_000), op("add", 90_000, 10, records=[(90_001, 64)]), op("add_2", 90_010, 90_000)]
    page = visit(report([synthetic.trace(rows)]))
    for table in ("ops", "tensors"):
        page.click("#zoom-reset")
        page.click(f"#{table} a:text-is('add')")
        expect(page.locator("#timeline")).to_be_in_viewport()
        assert page.inner_text("#window") == "Showing 89.91 ms to 90.11 ms"
        assert page.inner_text("#marks-text") == "1 bar marked: “add”" and lit(page) == [("add", "ops")]
