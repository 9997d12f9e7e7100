"""Trains into a small file system that fills up, or turns read-only. Run it in a mount namespace."""

import json
import logging
import subprocess
import sys

import support
import tensorflow.compat.v1 as tf

import profhooks

folder, fault = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder], check=True)
warnings = []
handler = logging.Handler(logging.WARNING)
handler.emit = lambda record: warnings.append(record.getMessage())
logging.getLogger("profhooks").addHandler(handler)
hook = profhooks.TraceHook(folder, every_n_steps=2)
results = [support.train([hook], 5, config=tf.ConfigProto(inter_op_parallelism_threads=-1))]
if fault == "read-only":
    subprocess.run(["mount", "-o", "remount,bind,ro", folder], check=True)
else:
    subprocess.run(["dd", "if=/dev/zero", f"of={folder}/.filler"], capture_output=True)
results.append(support.train([hook], 21, config=tf.ConfigProto(inter_op_parallelism_threads=-1)))
steps = support.steps(profhooks.load(folder))
print(json.dumps({"same": results[0] == results[1][:5], "warnings": warnings, "steps": steps}))
