import json
import random

import pytest
import support
import tensorflow as tf

from profhooks.predict import bfc

MIB = 2**20


def test_a_chunk_is_split_only_at_twice_the_request():
    allocator = bfc.Allocator()
    first, second = allocator.allocate(MIB - 300), allocator.allocate(0.6 * MIB)
    assert (allocator.chunk_bytes[first], allocator.chunk_bytes[second]) == (MIB - 256, MIB + 256)
    allocator.free(first)
    allocator.free(second)
    assert allocator.chunk_bytes == {0: 2 * MIB}


def test_a_gpu_has_one_region():
    requests, frees = [3 * MIB, -3 * MIB], [None, 0]
    assert bfc.warm_chunks([], requests, frees, is_gpu=False) == [4 * MIB, -4 * MIB]
    assert bfc.warm_chunks([], requests, frees, is_gpu=True) == requests


@pytest.mark.skipif(tf.__version__.startswith("1."), reason="needs get_memory_info")
def test_random_requests_get_the_chunks_that_tensorflow_gives():
    chance = random.Random(0)
    allocator, alive, events, expected = bfc.Allocator(), {}, [], []
    for number in range(200):
        if alive and chance.random() < 0.45:
            freed = chance.choice(sorted(alive))
            allocator.free(alive.pop(freed))
            events.append([freed, 0])
        else:
            size = int(2 ** chance.uniform(12, 22))
            shape = allocator.allocate(4)  # The op's argument is a tensor too.
            alive[number] = allocator.allocate(size)
            allocator.free(shape)
            events.append([number, size])
        expected.append(sum(allocator.chunk_bytes[address] for address in alive.values()))
    assert support.scenario("bfc_levels.py", json.dumps(events), env=support.BFC) == expected
