"""Measures a tf.data pipeline that the job waits for, over the few steps that follow a traced one."""
