import threading

from profhooks.pipeline.pipeline import Pipeline
from profhooks.pipeline.retention import Retention
from profhooks.sinks.base import Written


class Notes:
    def __init__(self):
        self.seen = []

    def __call__(self, record):
        self.seen.append(record)

    def flush(self):
        self.seen.append("flush")

    def close(self):
        self.seen.append("close")


def test_records_reach_the_sinks_of_their_type_in_order():
    numbers, both = Notes(), Notes()
    pipeline = Pipeline({int: [numbers, both], float: [both]}, capacity=9, timeout_secs=60)
    for record in (1, 2.5, 3):
        pipeline.submit(record)
    pipeline.flush()
    pipeline.close()
    pipeline.close()
    assert (numbers.seen, both.seen) == ([1, 3, "flush", "close"], [1, 2.5, 3, "flush", "close"])


def test_room_is_counted_in_records_and_in_bytes():
    for sizes, has_room in (([1, None, None], True), ([1, 1], False), ([2**27], False)):
        released = threading.Event()
        pipeline = Pipeline({threading.Event: [threading.Event.wait]}, capacity=2, timeout_secs=60)
        for size_bytes in sizes:
            pipeline.submit(released, size_bytes)
        assert pipeline.has_room() == has_room
        released.set()
        pipeline.flush()
        assert pipeline.has_room()


def test_a_sink_that_hangs_is_waited_for_once(warnings_logged):
    released = threading.Event()
    pipeline = Pipeline({threading.Event: [threading.Event.wait]}, capacity=9, timeout_secs=0.05)
    pipeline.submit(released, 0)
    pipeline.flush()
    pipeline.flush()
    released.set()
    assert ["1 trace was not fully written" in text for text in warnings_logged()] == [True]


def test_each_different_failure_of_a_sink_is_logged_once(warnings_logged):
    after = []
    pipeline = Pipeline({int: [lambda number: [1 / number][number], after.append]}, capacity=9, timeout_secs=60)
    for number in (0, 0, 1, 1):
        pipeline.submit(number)
    pipeline.flush()
    assert after == [0, 0, 1, 1]
    assert [("ZeroDivision" in text, "IndexError" in text) for text in warnings_logged()] == [(1, 0), (0, 1)]


def test_retention_deletes_the_oldest_of_what_sinks_wrote(tmp_path):
    def write(number):
        (tmp_path / str(number)).write_text("x")
        return Written([str(tmp_path / str(number))])

    pipeline = Pipeline({int: [write]}, capacity=9, timeout_secs=60, retention=Retention(2, None))
    for number in range(5):
        pipeline.submit(number)
    pipeline.flush()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["3", "4"]
