import json

import models
import numpy as np
import pytest
import support
import tensorflow.compat.v1 as tf

import profhooks

GPU = "/device:GPU:0"


def softmax_regression(use_resource=False, batch=None):
    x = tf.placeholder(tf.float32, [batch, 784])
    weights = tf.Variable(tf.zeros([784, 10]), use_resource=use_resource)
    bias = tf.Variable(tf.zeros([10]), use_resource=use_resource)
    logits = tf.matmul(x, weights) + bias
    loss = tf.losses.sparse_softmax_cross_entropy(tf.placeholder(tf.int64, [batch]), logits)
    return tf.train.GradientDescentOptimizer(0.5).minimize(loss)


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("batch, expected", [(100, 725_364), (1000, 6_458_892)])
def test_the_published_answer(graph, use_resource, batch, expected):
    estimate = profhooks.estimate_memory(softmax_regression(use_resource, batch))
    assert estimate.peak_bytes == {GPU: expected}
    assert str(estimate).splitlines()[:2] == [
        f"Peak usage for device {GPU}: {expected} bytes",
        f"  Placeholder:0 uses {batch * 784 * 4} bytes",
    ]
    assert "estimate" in str(estimate)


def test_an_unknown_batch_takes_batch_size_and_the_graph_is_untouched(graph):
    train_op = softmax_regression()
    before = graph.as_graph_def(add_shapes=True), graph.get_all_collection_keys()
    assert profhooks.estimate_memory(train_op, 100).peak_bytes[GPU] == pytest.approx(725_364, rel=0.01)
    assert (graph.as_graph_def(add_shapes=True), graph.get_all_collection_keys()) == before
    with pytest.raises(profhooks.TraceError, match=r"Placeholder.*:0.*batch_size"):
        profhooks.estimate_memory(train_op)


def test_other_unknown_shapes_are_named(graph):
    tokens = tf.placeholder(tf.float32, [None, None], name="tokens")
    doubled = tf.sin(tokens)
    with pytest.raises(profhooks.TraceError, match="tokens:0.*input_shapes"):
        profhooks.estimate_memory(doubled, 4)
    estimate = profhooks.estimate_memory(
        doubled, 4, input_shapes={"tokens": [None, 50]}, device={"type": "CPU", "cores": 4}
    )
    assert estimate.peak_bytes == {"/device:CPU:0": 2 * 4 * 50 * 4}


@pytest.mark.parametrize("source", ["dataset", "queue"])
def test_pipelines_take_the_batch_size(graph, source):
    if source == "dataset":
        batch = tf.data.make_one_shot_iterator(
            tf.data.Dataset.from_tensor_slices(np.ones([9, 100], "f")).batch(2)
        ).get_next()
    else:
        batch = tf.FIFOQueue(9, tf.float32, [[100]]).dequeue_up_to(2)
    assert profhooks.estimate_memory(tf.sin(batch), 50).peak_bytes[GPU] == 2 * 50 * 100 * 4


def test_loops_are_warned_of_and_a_trace_is_shown_beside(graph):
    train_op, feeds = models.while_loop()
    trace = support.trace_of(train_op, feeds(64))
    estimate = profhooks.estimate_memory(train_op, 64, trace=trace)
    assert estimate.measured_bytes == profhooks.analyze_memory(trace).allocators[0].peak_bytes
    gap = sum(row.estimated_bytes - row.measured_bytes for row in estimate.differences)
    assert gap == estimate.peak_bytes[GPU] - estimate.measured_bytes
    assert "while loop" in str(estimate) and f"measured {estimate.measured_bytes} bytes" in str(estimate)


def test_the_command_reads_a_meta_file_or_a_model_folder(tmp_path, graph, command):
    softmax_regression(batch=100)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        prefix = tf.train.Saver().save(session, str(tmp_path / "model.ckpt"), 7)
    assert command("predict", prefix + ".meta")[1].startswith(f"Peak usage for device {GPU}: 725364 bytes\n")
    assert json.loads(command("predict", tmp_path, "--json")[1])["peak_bytes"] == {GPU: 725_364}
    (tmp_path / "cut.meta").write_bytes(b"\n\xff")
    for arguments in ([tmp_path / "cut.meta"], [tmp_path, "--fetch", "nothing"], [tmp_path, "--device", "speed=3"]):
        status, _, errors = command("predict", *arguments)
        assert (status, errors.count("\n")) == (2, 1)


def test_a_trace_chooses_the_fetches_and_top_bounds_both_lists(tmp_path, graph, command):
    train_op, feeds = models.mlp(16)
    loss = graph.get_operation_by_name("Mean")
    tf.train.export_meta_graph(str(tmp_path / "model.meta"))
    profhooks.RunMetadataSink(tmp_path / "trace")(support.trace_of(loss, feeds(8)))
    arguments = ("predict", tmp_path / "model.meta", "--batch-size", 8, "--trace", tmp_path / "trace")

    def estimated(*more):
        return json.loads(command(*arguments, *more, "--json")[1])["peak_bytes"]

    assert estimated() == profhooks.estimate_memory(loss, 8).peak_bytes != estimated("--fetch", train_op.name)
    one, two = (command(*arguments, "--top", top)[1] for top in (1, 2))
    assert one.count(" uses ") == 1 and len(two.splitlines()) == len(one.splitlines()) + 2
