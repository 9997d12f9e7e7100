"""Under an allocator limit, tries the recommended batch of one model, and then three times that."""

import json
import os
import sys

import models
import tensorflow.compat.v1 as tf

import profhooks

with tf.Graph().as_default():
    train_op, feeds = getattr(models, sys.argv[1])()
    session = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=1))
    session.run(tf.global_variables_initializer())
    with profhooks.capture() as traces:
        for batch_size in (2, 2, 4):
            session.run(train_op, feeds(batch_size))
    largest = profhooks.fit_memory({2: traces[1], 4: traces[2]}).max_batch_size(
        os.environ["TF_CPU_BFC_MEM_LIMIT_IN_MB"] + "MiB"
    )


def trains(batch_size):
    try:
        for _ in range(5):
            session.run(train_op, feeds(batch_size))
    except tf.errors.ResourceExhaustedError:
        return False
    return True


print(json.dumps({"largest": largest, "trains": trains(largest), "thrice_trains": trains(3 * largest)}))
