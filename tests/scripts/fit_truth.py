"""Prints each model's peak at batch 64: fitted at batches 2 and 4, and measured."""

import json
import statistics

import models
import tensorflow.compat.v1 as tf

import profhooks

# With several threads, the measured peak itself varies with the machine's load.
ONE_ORDER = tf.ConfigProto(inter_op_parallelism_threads=1)
results = {}
for model in [*models.EXACT_MODELS, models.embedding]:
    with tf.Graph().as_default():
        train_op, feeds = model()
        with tf.Session(config=ONE_ORDER) as session, profhooks.capture() as traces:
            session.run(tf.global_variables_initializer())
            for batch_size in [2, *[2, 4] * 5, *[64] * 7]:
                session.run(train_op, feeds(batch_size))
    fits = [profhooks.fit_memory({2: a, 4: b}) for a, b in zip(traces[2:12:2], traces[3:12:2])]
    results[model.__name__] = {
        "fitted": statistics.median(fit.peak_bytes(64) for fit in fits),
        "measured": statistics.median(profhooks.analyze_memory(t).allocators[0].peak_bytes for t in traces[12:]),
        "warnings": " ".join(fits[0].warnings),
    }
print(json.dumps(results))
