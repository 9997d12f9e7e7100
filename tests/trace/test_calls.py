import pytest
import support
import synthetic
import tensorflow as tf
from synthetic import op

import profhooks


def totals(trace):
    return {each.name: each.total_us for each in profhooks.analyze_time(trace).ops}


@pytest.mark.parametrize("call_type", ["PartitionedCall", "StatelessIf", "Case", "While"])
def test_a_call_counts_until_its_first_op_starts(call_type):
    rows = [op("call", 0, 100, call_type), op("x", 3, 1, "_Arg"), op("call/product", 5, 90, "MatMul")]
    trace = synthetic.trace([*rows, op("after", 100, 7, inputs=["call"])])
    assert totals(trace) == {"call": 3, "x": 1, "call/product": 90, "after": 7}
    assert profhooks.analyze_time(trace).critical_path.total_us == 107


@pytest.mark.parametrize(
    "call_type, beside",
    [("PartitionedCall", ("_retval_loss_0_0", 3, 1, "_Retval")), ("While", ("another_calls_x", 3, 1, "_Arg"))],
)
def test_a_call_keeps_its_time_if_its_ops_were_not_traced(call_type, beside):
    assert totals(synthetic.trace([op("call", 0, 100, call_type), op(*beside), op("other", 5, 90)]))["call"] == 100


def test_nested_calls_that_tensorflow_does_not_inline():
    support.needs_tensorflow_2()
    kept = tf.function(experimental_attributes={"_noinline": True}, autograph=False)
    inner = kept(lambda x: tf.matmul(x, x))
    outer = kept(lambda x: inner(tf.sin(x)))
    step, x, traces = tf.function(lambda x: outer(x) + 1, autograph=False), tf.ones([200, 200]), []
    with profhooks.StepTracer(sinks=[traces.append], at_steps=[2]) as tracer:
        for _ in range(3):
            with tracer.step():
                step(x)
    time = profhooks.analyze_time(traces[0])
    assert sum(each.count for each in time.ops if each.type == "PartitionedCall") == 2
    (product,) = [row for row in traces[0].table.rows if "MatMul" in row.type]
    calls = [row for row in traces[0].table.rows if row.type == "PartitionedCall"]
    calls_us = sum(each.total_us for each in time.ops if each.type == "PartitionedCall")
    assert all(call.duration_us >= product.duration_us for call in calls)
    assert calls_us <= product.start_us - calls[0].start_us
