import pytest
import support
import tensorflow.compat.v1 as tf
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot

from profhooks import memory_util
from profhooks.trace import memory_log

MEGABYTE = 10**6


@pytest.fixture
def captured(graph):
    memory_util.vlog(1)
    with memory_util.capture_stderr() as stderr:
        a, b = (tf.random.uniform([MEGABYTE // 4], name=name) for name in "ab")
        joined = tf.concat([a, b], 0, name="joined")
        with tf.Session(config=support.unoptimised()) as session:
            session.run(joined)
            session.run(joined)
    return stderr


def test_the_capture_its_text_and_its_file_agree(captured, tmp_path):
    (tmp_path / "log").write_text(captured.getvalue(), encoding="utf-16")
    peaks = {memory_util.peak_memory(log) for log in (captured, captured.getvalue(), tmp_path / "log")}
    assert list(peaks) == [pytest.approx(4 * MEGABYTE, rel=0.06)]
    assert memory_util.peak_memory(captured, gpu_only=True) == 0
    assert sum(size for _, _, size, _ in memory_util.memory_timeline(captured)) == 0


def test_the_filter_hides_rows_and_keeps_totals(captured, capsys):
    memory_util.print_memory_timeline(captured, ignore_less_than_bytes=1.5 * MEGABYTE)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [row[1].partition("(")[0] for row in rows] == ["joined"] * 4
    assert max(int(row[3]) for row in rows) == memory_util.peak_memory(captured)


@pytest.mark.parametrize("leading", [(), (pyplot,)])
def test_both_forms_of_plot(captured, leading):
    pyplot.figure()
    memory_util.plot_memory_timeline(*leading, captured)
    assert max(pyplot.gca().lines[0].get_ydata()) == memory_util.peak_memory(captured)
    pyplot.close()


def test_tensorflows_own_log(tmp_path):
    code = """
        import tensorflow.compat.v1 as tf, support
        with tf.Graph().as_default():
            a = tf.random.uniform([2**18], name="a")
            tf.Session(config=support.unoptimised()).run(tf.concat([a, a, a], 0, name="joined").op)
    """
    variables = {**support.BFC, "TF_CPP_VMODULE": "log_memory=2", "TF_CPP_MIN_LOG_LEVEL": "0"}
    log = support.python(support.script(tmp_path, code), env=variables).stderr
    large = [(name.partition("(")[0], size) for _, name, size, _ in memory_util.memory_timeline(log) if size >= 2**20]
    assert [name for name, _ in large] == ["a/RandomUniform", "joined"]
    assert 4 * 2**20 <= sum(size for _, size in large) <= memory_util.peak_memory(log) < 8 * 2**20


def test_text_that_is_no_log_is_refused():
    with pytest.raises(ValueError, match="no __LOG_MEMORY__ line"):
        memory_util.peak_memory("missing.log")


PIECES = ["__LOG_MEMORY__ ", "MemoryLogRawAllocation {", "MemoryLogTensorDeallocation {", "MemoryLogTensorOutput {"]
PIECES += ["allocation_id: 1 ", "num_bytes: 8 ", 'num_bytes: "', 'allocator_name: "a" ', 'operation: "', "\\", "\n"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=60))
def test_no_log_takes_the_total_below_zero(pieces):
    total = 0
    for event in memory_log.parse_log("".join(pieces))[0]:
        total += event.bytes
        assert total >= 0


@given(st.text(), st.integers(1, 2**60))
def test_any_op_name_survives_the_log(name, size):
    text = "\n".join(memory_log.format_event(name, delta, "cpu", 7) for delta in (size, -size))
    assert [event.bytes for event in memory_log.parse_log(text)[0]] == [size, -size]
