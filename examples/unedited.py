"""A script that knows nothing of profhooks: profhooks run --output-dir out/unedited examples/unedited.py"""

import tensorflow.compat.v1 as tf

with tf.Graph().as_default(), tf.Session() as session:
    weights = tf.get_variable("weights", [256, 256])
    step = tf.train.AdamOptimizer().minimize(tf.nn.l2_loss(tf.matmul(tf.random.normal([128, 256]), weights)))
    session.run(tf.global_variables_initializer())
    for _ in range(350):
        session.run(step)
