"""Takes three traces behind a slow sink, and then ends in the way that is named."""

import os
import signal
import sys
import time

import support
import tensorflow.compat.v1 as tf

import profhooks

folder, how = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler)
pause_secs = {"hang": 10**6, "kill": 0}.get(how, 0.2)
hook = profhooks.TraceHook(folder, every_n_steps=2, sinks=[lambda trace: time.sleep(pause_secs)], flush_timeout_secs=10)
with tf.Graph().as_default():
    fetches = support.tiny_model()
    session = tf.train.MonitoredSession(hooks=[hook])
for _ in range(7):
    session.run(fetches)
if how == "never closed":
    sys.exit(3)
with session:
    if how == "exception":
        raise ZeroDivisionError
    if how == "ctrl-c":
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)
    while how == "kill":
        session.run(fetches)
        if os.path.exists(folder + "/trace-20.info.json"):
            os.kill(os.getpid(), signal.SIGKILL)
    sys.exit(3)
