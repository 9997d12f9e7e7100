import pytest
import support
from absl import flags as absl_flags

import profhooks
from profhooks import flags

SEEN = []


def remember(trace):
    SEEN.append(trace.step)


def parsed(*arguments):
    values = absl_flags.FlagValues()
    flags.define_flags(values)
    values(["program", *arguments])
    return values


def test_nothing_is_defined_on_import_and_nothing_runs_without_a_folder():
    assert "profile_dir" not in absl_flags.FLAGS
    values = parsed("--profile_every_n_steps=5")
    assert flags.hooks_from_flags(values) == flags.callbacks_from_flags(values) == []
    with flags.tracer_from_flags(values) as tracer, tracer.step():
        pass
    with pytest.raises(ValueError, match="define_flags"):
        flags.hooks_from_flags(absl_flags.FlagValues())


def test_a_flag_file_chooses_schedule_and_sinks(tmp_path):
    SEEN.clear()
    given = parsed(
        f"--profile_dir={tmp_path}/out",
        "--profile_at_steps=2,6",
        "--profile_burst_steps=2",
        "--profile_trace_level=software_trace",
        "--profile_keep_bytes=1GiB",
        f"--profile_sinks=chrome_gzip,{__name__}:remember",
        "--profile_memory_stats_every_n_steps=4",
    )
    (tmp_path / "flags").write_text(given.flags_into_string())
    support.train(flags.hooks_from_flags(parsed(f"--flagfile={tmp_path}/flags")), 10)
    assert SEEN == [2, 3, 6, 7]
    written = {path.name for path in (tmp_path / "out").iterdir() if not path.match("job-*.json")}
    assert written == {f"timeline-{step}.json.gz" for step in SEEN} | {"allocator-stats.jsonl", "tensorboard"}


def test_the_same_flags_give_a_tracer(tmp_path):
    support.needs_tensorflow_2()
    import tensorflow as tf

    values = parsed(f"--profile_dir={tmp_path}", "--profile_every_n_steps=2")
    step = tf.function(lambda: tf.random.uniform([4, 4]))
    with flags.tracer_from_flags(values) as tracer:
        for _ in range(5):
            with tracer.step():
                step()
    assert support.steps(profhooks.load(tmp_path)) == [2, 4]
    assert [type(callback) for callback in flags.callbacks_from_flags(values)] == [profhooks.KerasCallback]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("--profile_every_n_steps=0", "1 or more"),
        ("--profile_every_n_secs=nan", "above 0"),
        ("--profile_every_n_steps=2 --profile_every_n_secs=3", "one of them"),
        ("--profile_at_steps=1,x", "at_steps"),
        ("--profile_sinks=crome", "chrome"),
        ("--profile_sinks=no_such_module:sink", "cannot import"),
        ("--profile_sinks=os:sep", "not callable"),
        ("--profile_trace_level=NO_TRACE", "FULL_TRACE"),
        ("--profile_keep_bytes=lots", "not a size"),
        (f"--profile_dir={__file__}", "is a file"),
    ],
)
def test_bad_values_fail_when_parsed(arguments, cause):
    with pytest.raises(absl_flags.IllegalFlagValueError, match=cause):
        parsed(*arguments.split())
