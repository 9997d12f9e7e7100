"""Allocates and frees tensors, given [name, bytes] pairs in which 0 frees, and prints the bytes in use after each."""

import json
import sys

import tensorflow as tf

alive, levels = {}, []
for name, size in json.loads(sys.argv[1]):
    if size:
        alive[name] = tf.raw_ops.Empty(shape=[size], dtype=tf.uint8)
    else:
        del alive[name]
    levels.append(tf.config.experimental.get_memory_info("CPU:0")["current"])
print(json.dumps(levels))
