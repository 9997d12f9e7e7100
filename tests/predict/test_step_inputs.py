import json

import numpy as np
import pytest
import support
import synthetic
import tensorflow.compat.v1 as tf

import profhooks
from profhooks.predict.step_inputs import mismatch


@pytest.fixture
def traced(graph):
    """Traces a step whose peak is one [batch, length, length] matrix of floats."""
    x = tf.placeholder(tf.float32, [None, None, 1], name="x")
    scores = tf.reduce_max(tf.matmul(x, x, transpose_b=True))
    return lambda batch, length: support.trace_of(scores, {x: np.ones([batch, length, 1])})


@pytest.mark.parametrize(
    "at_8, at_16, axis",
    [
        ((8, 50), (16, 50), None),
        ((50, 8), (50, 16), None),
        ((8, 8), (16, 16), None),
        ((4, 3), (8, 3), None),  # One of two towers.
        ((5, 7), (5, 15), None),  # A length less its last token.
        ((83, 2), (170, 2), None),  # A sparse tensor's indices.
        ((8, 50), (16, 51), 1),
        ((8, 50), (16, 100), 1),
        ((50, 8), (20, 16), 0),
        ((13,), (90,), 0),
    ],
)
def test_which_dimensions_may_differ(at_8, at_16, axis):
    cause = mismatch({8: {"x:0": at_8}, 16: {"x:0": at_16}})
    assert cause is None if axis is None else f"dimension {axis} of x:0" in cause


def test_differing_lengths_are_refused_by_name(traced):
    with pytest.raises(profhooks.TraceError, match=r"dimension 1 of x:0 .*\[2, 10, 1\] at batch 2 and \[4, 30, 1\]"):
        profhooks.fit_memory({2: traced(2, 10), 4: traced(4, 30)})


def test_the_size_can_be_a_length(traced):
    fit = profhooks.fit_memory({length: traced(3, length) for length in (40, 64)})
    assert fit.input_shapes == {40: {"x:0": (3, 40, 1)}, 64: {"x:0": (3, 64, 1)}}
    assert fit.peak_bytes(1000) == pytest.approx(3 * 1000 * 1000 * 4, rel=0.01)


def test_the_command_takes_the_largest_shapes_that_all_sizes_share(traced, tmp_path, command):
    paths = []
    for batch, lengths in {2: (40, 64, 32), 4: (64, 90, 40)}.items():
        traces = [traced(batch, length) for length in lengths]
        for step, trace in enumerate(traces):
            trace.step = step
        paths.append(f"{batch}={synthetic.save(tmp_path / str(batch), traces)}")
    result = json.loads(command("predict", *paths, "--batch-size", 100, "--json")[1])
    assert [each["input_shapes"] for each in result["measured"]] == [{"x:0": [2, 64, 1]}, {"x:0": [4, 64, 1]}]
    assert result["peak_bytes"] == pytest.approx(100 * 64 * 64 * 4, rel=0.01)
    assert "x:0 [4, 90, 1]" in result["warnings"][0]
    assert "x:0 [2, 64, 1]" in command("predict", *paths)[1]
