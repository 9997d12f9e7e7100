"""The memory tables and the flame graphs."""

import json
import re

import pytest
import support
import synthetic
from pages import column, expect, point_at, step
from synthetic import op

import profhooks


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
    page.click("#flame-choices :text('Memory')")
    assert page.locator("#flame button").all_text_contents()[:2] == ["net  3.0 MiB", "deep  2.0 MiB"]


def click_the_red_dot(page):
    page.locator("#timeline").evaluate("(canvas) => canvas.scrollIntoView({ block: 'end' })")
    x, y = page.locator("#timeline").evaluate(
        """(canvas) => {
          const { data } = canvas.getContext("2d").getImageData(0, canvas.height - 120, canvas.width, 120);
          const isRed = (at) => data[4 * at] > 200 && data[4 * at + 1] < 60 && data[4 * at + 3] === 255;
          const at = Array.from({ length: data.length / 4 }, (_, at) => at).find(isRed);
          const box = canvas.getBoundingClientRect();
          return [box.left + (at % canvas.width), box.bottom - 120 + at / canvas.width + 3];
        }"""
    )
    page.mouse.click(x, y)


@pytest.mark.parametrize("is_real", [False, True], ids=["one microsecond", "four GPUs"])
def test_the_peaks_dot_lists_the_peak(visit, report, is_real):
    spike = op("spike", 0, 10_000, records=[(10, 2**20), (5000, 2**21), (5001, -(2**21)), (9000, -(2**20))])
    page = visit(
        report(support.real_traces() / "matmul_four_gpus_layout_b.json" if is_real else [synthetic.trace([spike])])
    )
    at_peak = column(page, "tensors", 2)
    page.locator("#timeline").click(position={"x": 900, "y": page.locator("#timeline").bounding_box()["height"] - 9})
    assert "the peak" not in page.inner_text("#tensors-title")
    click_the_red_dot(page)
    assert page.inner_text("#tensors-title") == f"Alive at the peak: 3.0 {'GiB' if is_real else 'MiB'}"
    assert column(page, "tensors", 2) == at_peak


def test_both_layer_tables_describe_the_peak_that_the_allocator_reported():
    trace = profhooks.load(support.real_traces() / "matmul_four_gpus_layout_b.json")[0]
    (by_time,), (by_memory,) = (
        profhooks.analyze_time(trace).by_layer,
        profhooks.analyze_memory(trace).allocators[0].by_layer,
    )
    assert by_time.held_bytes == by_memory.bytes == 2**30


def test_the_largest_tensor_of_the_step_need_not_be_alive_at_the_peak(visit, report):
    page = visit(report(support.real_traces() / "lstm_gpu_layout_a_stepstats.pbtxt.gz"))
    assert "15.3 MiB" not in column(page, "tensors", 2)
    page.click("#memory-choices :text('Whole step')")
    assert [column(page, "tensors", number)[0] for number in (2, 3)] == ["15.3 MiB", "float32[400,10000]"]


def test_the_peak_card_names_its_step_and_leads_to_it(visit, report):
    fullest = synthetic.trace([op("big", 0, 20_000, records=[(1, 2**23)])], 25, fetches=("train",))
    page = visit(report([step(10), step(20), fullest]))
    assert page.inner_text("#tensors-title") == "Alive at the peak: 3.0 MiB"
    page.click("#peak-memory a:text-is('step 25')")
    expect(page.locator("#tensors-title")).to_have_text("Alive at the peak: 8.0 MiB")
    expect(page.locator("#tensors-title")).to_be_in_viewport()


@pytest.mark.parametrize("name", ["lstm_gpu_layout_a_stepstats.pbtxt.gz", "matmul_four_gpus_layout_b.json"])
def test_the_memory_flame_has_the_totals_of_the_command(visit, report, command, name):
    path = support.real_traces() / name
    page, text = visit(report(path), view="#flame=memory"), command("memory", path)[1]
    peak = re.search(r"GPU_0_bfc: peak (\S+ \S+)", text).group(1)
    assert page.locator("#flame button").first.text_content() == f"all  {peak}"
    roles = json.loads(command("memory", path, "--json")[1])["traces"][0]["allocators"][0]["by_role"]
    role = max((each for each in roles if each["name"].startswith(("resident", "unknown"))), key=lambda r: r["bytes"])
    box, whole = (page.locator(f'#flame [aria-label^="{start}"]').bounding_box() for start in (role["name"], "all:"))
    assert box["width"] / whole["width"] == pytest.approx(role["bytes"] / sum(each["bytes"] for each in roles), 0.01)


@pytest.mark.parametrize("width", [380, 1280])
@pytest.mark.parametrize("flame, other_legend", [("time", "phases"), ("memory", "roles")])
def test_flame_labels_are_whole_and_colours_follow_the_legends(visit, report, width, flame, other_legend):
    page = visit(report(support.real_traces() / "alexnet_gpu_layout_a.pbtxt"), width, f"#flame={flame}")
    look = "(nodes) => nodes.map((node) => [node.parentNode.textContent, getComputedStyle(node).backgroundColor])"
    legend, other = (dict(page.locator(f"#{name} i").evaluate_all(look)) for name in ("flame-legend", other_legend))
    for kind in set(legend) - {"a mix"}:
        assert {colour for label, colour in other.items() if label.startswith(kind)} == {legend[kind]}
    boxes = page.locator("#flame button").evaluate_all(
        """(boxes) => boxes.map((box) =>
          [box.textContent, box.ariaLabel, getComputedStyle(box).backgroundColor, box.scrollWidth - box.clientWidth])"""
    )
    assert len(boxes) > 5
    for text, description, colour, hidden_px in boxes:
        path, figures, kind = description.split(": ")
        name, _, figure = text.partition("  ")
        assert colour == legend[kind] and (not text or hidden_px <= 0) and figure in ("", figures.split(",")[0])
        if re.search(r"\d…", name):
            assert not re.search(re.escape(name[:-1]) + r"\d", path.rpartition("/")[2])
