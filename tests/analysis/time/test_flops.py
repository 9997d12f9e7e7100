import numpy as np
import pytest
import support
import synthetic
import tensorflow.compat.v1 as tf
from hypothesis import given
from hypothesis import strategies as st

import profhooks
from profhooks.analysis.time.flops import einsum_flops
from profhooks.render.text.blocks import as_text
from profhooks.render.text.time_view import analysis_blocks


@given(
    st.sampled_from(["ab,bc->ac", "abc,cde->abde", "aecd,abcd->acbe", "...b,bc->...c", "...ab,...bc->...ac"]),
    st.lists(st.integers(1, 4), min_size=7, max_size=7),
    st.integers(0, 3),
)
def test_an_einsum_is_two_for_each_product_that_numpy_sums(equation, sizes, hidden):
    terms = equation.split("->")[0].replace("...", "fg").split(",")
    operands = [np.ones([sizes["abcdefg".index(label)] for label in term]) for term in terms]
    result = np.einsum(equation, *operands)
    shapes = [None if index == hidden else each.shape for index, each in enumerate([*operands, result])]
    assert einsum_flops(equation, shapes) == 2 * result.sum()


def test_einsum_and_conv_ops_count(graph):
    if not hasattr(tf.raw_ops, "Conv"):
        pytest.skip("the Conv op is newer")
    product = tf.raw_ops.Einsum(inputs=[tf.random.uniform([64, 64])] * 2, equation="ab,bc->ac")
    images, kernel = tf.random.uniform([2, 8, 8, 3]), tf.random.uniform([3, 3, 3, 4])
    features = tf.raw_ops.Conv(input=images, filter=kernel, strides=[1] * 4, padding="SAME")
    time = profhooks.analyze_time(support.trace_of([product, features]))
    assert (time.flops, time.flops_left_out) == (2 * 64**3 + 2 * (2 * 8 * 8 * 4) * 27, ())


def test_what_the_total_leaves_out_is_named(graph):
    square = tf.random.uniform([8, 8])
    metadata = support.trace_of(tf.matmul(square, square)).run_metadata
    others = synthetic.metadata(
        [synthetic.op("rnn", 0, 900, "CudnnRNNV3"), synthetic.op("eager", 0, 5, "BatchMatMulV2")]
    )
    assert profhooks.analyze_time(profhooks.Trace(others)).flops is None
    metadata.MergeFromString(others.SerializeToString())
    time = profhooks.analyze_time(profhooks.Trace(metadata))
    assert (time.flops, time.flops_left_out) == (2 * 8**3, (("CudnnRNNV3", 900), ("BatchMatMulV2", 5)))
    assert "formula: CudnnRNNV3 (900 us), BatchMatMulV2 (5 us)" in as_text(analysis_blocks(time, 3), 500)
