"""Trains an Estimator under MirroredStrategy on two virtual CPUs."""

import sys

import tensorflow.compat.v1 as tf

import profhooks


def model_fn(features, mode):
    loss = tf.reduce_sum(tf.square(tf.matmul(features, tf.get_variable("weights", [8, 8]))))
    train_op = tf.train.GradientDescentOptimizer(0.001).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


cpu = tf.config.experimental.list_physical_devices("CPU")[0]
tf.config.experimental.set_virtual_device_configuration(cpu, [tf.config.experimental.VirtualDeviceConfiguration()] * 2)
config = tf.estimator.RunConfig(
    train_distribute=tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"], tf.distribute.ReductionToOneDevice()),
    session_config=tf.ConfigProto(device_count={"CPU": 2}, allow_soft_placement=True),
)
tf.estimator.Estimator(model_fn, sys.argv[1], config).train(
    lambda: tf.data.Dataset.from_tensors(tf.ones([4, 8])).repeat(),
    steps=12,
    hooks=[profhooks.TraceHook(sys.argv[1] + "/profile", every_n_steps=5)],
)
print("null")
