"""A damaged file gives a result or exit status 2. Any other error leaves `main`, and so fails these tests."""

import shutil

import pytest
import support
import synthetic
from hypothesis import given
from hypothesis import strategies as st

SAMPLES = support.ROOT / "tests" / "data" / "format_1"
TRACE_INFO, GRAPH_INFO = "trace-2-worker-1.info.json", "graph-309e920893e5.info.json"


def damage(path, data, position, byte):
    position %= len(data)
    path.write_bytes(data[:position] + bytes([byte]) + data[position + 1 :])


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path / "job")


@given(layout=st.sampled_from("ab"), position=st.integers(0, 10**4), byte=st.integers(0, 255))
def test_the_commands_that_write_or_compare(tmp_path, command, layout, position, byte):
    path, output = tmp_path / "input", tmp_path / "output"
    damage(path, synthetic.metadata(synthetic.gpu_rows(layout)).SerializeToString(), position, byte)
    lines = [("chrome", path, "-o", output), ("report", path, "-o", output), ("diff", path, path, "--html", output)]
    assert {command(*line)[0] for line in lines} in ({0}, {2})


@given(name=st.sampled_from([TRACE_INFO, GRAPH_INFO]), position=st.integers(0, 10**4), byte=st.sampled_from(b'e-.9x"'))
def test_the_files_beside_a_trace(folder, command, name, position, byte):
    damage(folder / name, (SAMPLES / name).read_bytes(), position, byte)
    assert command("summary", folder, "--json")[0] in (0, 2)
    shutil.copy(SAMPLES / name, folder)


@pytest.mark.parametrize("number", ["NaN", "Infinity", "1e999"])
def test_a_figure_that_is_not_finite_names_its_file(folder, command, number):
    (folder / TRACE_INFO).write_text(f'{{"format_version": 1, "examples_per_sec": {number}}}')
    status, _, errors = command("summary", folder, "--json")
    assert status == 2 and TRACE_INFO in errors
