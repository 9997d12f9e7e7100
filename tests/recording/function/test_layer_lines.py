import sys

import numpy as np
import pytest
import support
import tensorflow as tf

import profhooks


@pytest.mark.parametrize("is_subclass", [False, True])
def test_layers_that_were_made_before_the_callback_get_their_lines(is_subclass, caplog):
    support.needs_tensorflow_2()
    line = sys._getframe().f_lineno
    layers = [
        tf.keras.layers.Embedding(10, 4),
        tf.keras.layers.Dense(5),
        tf.keras.layers.Dense(6, name="middle"),
        tf.keras.layers.Dense(1),
        *[tf.keras.layers.Activation(kind) for kind in ("tanh", "softsign")],  # Two from one call: in doubt.
    ]

    class Model(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.stack = layers

        def call(self, x):
            for layer in self.stack:
                x = layer(x)
            return x

    model, traces = Model() if is_subclass else tf.keras.Sequential(layers), []
    model.compile("sgd", "mse")
    callback = profhooks.KerasCallback(sinks=[traces.append], at_steps=[2])
    model.fit(np.ones([4], "int32"), np.ones([4]), batch_size=1, verbose=0, callbacks=[callback])
    ops = [op for op in profhooks.analyze_time(traces[0]).ops if op.phase == "forward" and op.source]

    def lines(op_type):
        return sorted(int(op.source.rpartition(":")[2]) - line for op in ops if op_type in op.type)

    assert lines("Gather") == [2] and lines("MatMul") == [3, 4, 5] and lines("Softsign")[0] > 6
    assert "AutoGraph" not in caplog.text
