import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import support

import profhooks
from profhooks import files


def test_writers_racing_for_a_name_lose_nothing(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(lambda n: files.write_new(str(tmp_path), "a", ".json", b"%d" % n), range(40)))
    assert [int(files.read(path)) for path in paths] == list(range(40))
    assert len(os.listdir(tmp_path)) == 40


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    def fail_halfway(path):
        files.write(path, b"half")
        raise OSError("disk full")

    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(OSError, match="disk full"):
        files.write(str(tmp_path / "a"), fail_halfway)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"old")]


def test_remote_output_is_written_and_read_back(tmp_path, warnings_logged):
    folder = f"ram://{tmp_path.name}/out" if support.tensorflow_version() >= (2, 5) else f"file://{tmp_path}/out"
    for _ in range(2):
        support.train(
            [profhooks.TraceHook(folder, every_n_steps=2, keep_last=2), profhooks.MemoryStatsHook(folder, 2)], 7
        )
    traces = profhooks.load(folder)
    assert support.steps(traces) == [4, 4, 6, 6]
    assert profhooks.analyze_time(traces[0]).parameters == 64
    names = [os.path.basename(path) for path in files.walk(folder)]
    assert sum(name.startswith("timeline-") for name in names) == 4
    assert (
        sum(files.read(path).count(b"\n") for path in files.walk(folder) if "/memory-" in path and "json" in path) == 6
    )
    assert warnings_logged() == []
