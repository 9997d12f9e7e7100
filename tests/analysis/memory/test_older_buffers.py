"""Made-up steps on an allocator that held 10,000 bytes before them."""

import random

import pytest
import synthetic
from synthetic import op

from profhooks.analysis.memory.older_buffers import older_buffers
from profhooks.trace.allocations import read_ledgers


def found_in(*ops):
    table = synthetic.trace(list(ops)).table
    (ledger,) = read_ledgers(table)
    return older_buffers(table, ledger)


def scratch(name, start_us, in_use, allocator="cpu"):
    """An op that holds 100 bytes when the allocator is read."""
    records = [(start_us + 1, 100), (start_us + 6, -100)]
    return op(name, start_us, 5, records=records, in_use=in_use, allocator=allocator)


def update(name, start_us, size, in_use):
    """An op that copies a variable to a new buffer, which outlives the step."""
    return op(name, start_us, 10, "ResourceApplyAdam", records=[(start_us + 2, size)], in_use=in_use)


def test_resident_bytes_are_a_reading_less_the_steps_own():
    assert found_in(scratch("a", 0, 10_100)) == (10_000, [])


def test_a_reading_that_raced_with_another_thread_is_outvoted():
    assert found_in(scratch("a", 0, 10_900), scratch("b", 10, 10_100), scratch("c", 20, 10_100)) == (10_000, [])


@pytest.mark.parametrize("allocator, in_use", [("cpu", 0), ("mklcpu", 10_100)])
def test_without_whole_readings_resident_bytes_are_unknown(allocator, in_use):
    assert found_in(scratch("a", 0, in_use, allocator)) == (None, [])


def test_readings_give_the_size_of_a_replaced_buffer():
    assert found_in(scratch("a", 0, 10_100), update("u", 10, 4000, 10_000 + 4000 - 4096)) == (10_000, [(20, 4096)])


def test_without_readings_the_old_buffer_is_as_large_as_the_new():
    assert found_in(update("u", 0, 4000, 0)) == (None, [(10, 4000)])


def test_an_old_buffer_that_a_later_reading_still_sees_is_freed_after_it():
    ops = scratch("a", 0, 10_100), update("u", 10, 4000, 14_000), scratch("b", 30, 14_100), scratch("c", 50, 10_100)
    assert found_in(*ops) == (10_000, [(50, 4000)])


def test_a_fetched_tensor_replaces_nothing():
    assert found_in(scratch("a", 0, 10_100), op("loss", 10, 5, records=[(11, 4000)], in_use=14_000)) == (10_000, [])


@pytest.mark.parametrize("seed", range(20))
def test_each_replaced_buffer_is_freed_once(seed):
    generator = random.Random(seed)
    sizes = [generator.randint(500, 1500) for _ in range(generator.randint(1, 6))]
    updates = [update(f"u{at}", 10 + 20 * at, size, 10_000) for at, size in enumerate(sizes)]
    frees = [(20 + 20 * at, size) for at, size in enumerate(sizes)]
    assert found_in(scratch("a", 0, 10_100), *updates) == (10_000, frees)
