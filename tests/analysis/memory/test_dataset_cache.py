import inspect

import pytest
import support
import synthetic
import tensorflow.compat.v1 as tf
from synthetic import op

import profhooks
from profhooks.analysis.memory.dataset_cache import Cache, filling_cache
from profhooks.analysis.memory.growth import PROCESS, MemorySample, steady_growth
from profhooks.analysis.memory.peaks import Holder

MIB = 2**20


def batches(count):
    return tf.data.Dataset.range(count).map(lambda i: tf.fill([256, 1024], tf.cast(i, tf.float32)))


def test_a_sessions_cache_is_named_with_its_line(graph):
    line = inspect.currentframe().f_lineno + 1
    cached = batches(100).cache()
    traces = []
    batch = tf.data.make_one_shot_iterator(cached).get_next()
    support.train([profhooks.TraceHook(every_n_steps=10, sinks=[traces.append])], 90, tf.reduce_sum(batch))
    caches = {filling_cache(trace) for trace in traces}
    assert {cache.source for cache in caches} == {f"{__file__}:{line}"}
    assert all(cache.may_explain(MIB) for cache in caches)


def test_a_cache_in_a_file_takes_no_memory(graph, tmp_path):
    batch = tf.data.make_one_shot_iterator(batches(5).cache(str(tmp_path / "cache"))).get_next()
    assert filling_cache(support.trace_of(tf.reduce_sum(batch))) is None


def test_a_cache_under_keras_fills_in_the_first_epoch_only():
    support.needs_tensorflow_2()
    from tensorflow import keras

    model = keras.Sequential([keras.Input([1024]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    traces = []
    callback = profhooks.KerasCallback(at_steps=[3, 13], sinks=[traces.append])
    model.fit(batches(10).map(lambda x: (x, x[:, :1])).cache(), epochs=2, verbose=0, callbacks=[callback])
    assert [filling_cache(trace) is not None for trace in traces] == [True, False]


@pytest.mark.parametrize(
    "cache, kept, expected",
    [
        (Cache("a.py:1", None), (), [(True, None)]),
        (Cache("a.py:1", None), (Holder("tf.data/Fill", MIB),), [(True, None)]),
        (Cache("a.py:1", None), (Holder("enqueue", MIB),), [(False, "enqueue")]),
        (Cache("a.py:1", MIB), (), [(True, None)]),
        (Cache("a.py:1", 1000), (), []),
        (None, (), []),
    ],
)
def test_growth_is_the_caches_unless_something_else_fits_better(cache, kept, expected):
    samples = [MemorySample((PROCESS,), None, step, step * MIB, kept, {}, cache) for step in range(0, 80, 10)]
    assert [(growth.is_cache, growth.op) for growth in steady_growth(samples)] == expected


def test_the_finding_names_the_cache_where_no_allocator_reports(tmp_path, command):
    rows = [op("a", 0, 5), synthetic.row("Iterator::Model::MemoryCacheImpl::Map", 0, 3)]
    traces = [
        synthetic.trace({synthetic.CPU: rows[:1], "/host:CPU": rows[1:]}, step, rss_bytes=step * MIB)
        for step in range(0, 80, 10)
    ]
    text = " ".join(command("memory", synthetic.save(tmp_path, traces))[1].split())
    assert "grows by 1.0 MiB a step" in text and "The dataset's cache() holds it" in text
