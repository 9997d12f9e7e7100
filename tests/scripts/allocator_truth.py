"""Prints, for several steps of each model, the allocator's resident and step's peak bytes beside ours."""

import json

import models
import tensorflow as tf

import profhooks
from profhooks.analysis.overview import overview_of

allocator, v1 = tf.config.experimental, tf.compat.v1
results = {}
for model in [*models.EXACT_MODELS, models.embedding]:
    for threads in (1, 2):
        config = v1.ConfigProto(inter_op_parallelism_threads=threads, use_per_session_threads=True)
        with tf.Graph().as_default():
            train_op, feeds = model()
            with v1.Session(config=config) as session:
                session.run(v1.global_variables_initializer())
                for _ in range(2):
                    session.run(train_op, feeds(16))
                rows, traces = [], []
                for _ in range(7):
                    allocator.reset_memory_stats("CPU:0")
                    before = allocator.get_memory_info("CPU:0")["current"]
                    with profhooks.capture() as captured:
                        session.run(train_op, feeds(16))
                    truth = [before, allocator.get_memory_info("CPU:0")["peak"] - before]
                    ours = profhooks.analyze_memory(captured[0]).allocators[0]
                    held_bytes = sum(allocation.bytes for allocation in ours.at_peak)
                    rows.append(
                        {"truth": truth, "ours": [ours.resident_bytes, ours.step_peak_bytes], "held": held_bytes}
                    )
                    traces += captured
        findings = [finding.kind for finding in overview_of(traces).findings]
        results[f"{model.__name__} {threads}"] = {"steps": rows, "findings": findings}
print(json.dumps(results))
