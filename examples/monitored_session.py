"""Profiles a MonitoredTrainingSession. Afterwards: profhooks summary out/monitored_session"""

import tensorflow.compat.v1 as tf

import profhooks

with tf.Graph().as_default():
    weights = tf.get_variable("weights", [256, 256])
    loss = tf.reduce_mean(tf.square(tf.matmul(tf.random.normal([128, 256]), weights)))
    train_op = tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())

    hook = profhooks.TraceHook("out/monitored_session", every_n_steps=100)
    with tf.train.MonitoredTrainingSession(hooks=[hook, tf.train.StopAtStepHook(350)]) as session:
        while not session.should_stop():
            session.run(train_op)
