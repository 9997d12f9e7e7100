"""Profiles a plain Session. Afterwards: profhooks summary out/plain_session"""

import tensorflow.compat.v1 as tf

import profhooks

with tf.Graph().as_default():
    weights = tf.get_variable("weights", [256, 256])
    train_op = tf.train.AdamOptimizer().minimize(tf.nn.l2_loss(tf.matmul(tf.random.normal([128, 256]), weights)))

    hook = profhooks.TraceHook("out/plain_session", every_n_steps=100)
    with tf.Session() as session, profhooks.wrap_session(session, hook):
        session.run(tf.global_variables_initializer())
        for _ in range(350):
            session.run(train_op)
