import inspect

import pytest
import support

import profhooks
from profhooks.options import OPTIONS

RECORDERS = ("TraceHook", "StepTracer", "KerasCallback")


@pytest.mark.parametrize("name", RECORDERS)
def test_help_shows_every_option(name):
    recorder = getattr(profhooks, name)
    assert set(OPTIONS) < set(inspect.signature(recorder).parameters)
    assert all(f"{option}: " in recorder.__doc__ for option in OPTIONS)


def test_mypy_sees_every_option(tmp_path):
    pytest.importorskip("mypy")
    wrong = [f"profhooks.{name}({option}=print)" for name in RECORDERS for option in (*OPTIONS, "misspelt")]
    right = [f"profhooks.{name}('out', keep_bytes='1GiB', at_steps=[1], sinks=[print])" for name in RECORDERS]
    program = support.script(tmp_path, "\n".join(["import profhooks", *wrong, *right]))
    output = support.python("-m", "mypy", program, status=1, cwd=support.ROOT).stdout
    lines = {int(line.split(":")[1]) for line in output.splitlines() if "script.py" in line and ": error:" in line}
    assert lines == set(range(2, 2 + len(wrong)))


@pytest.mark.parametrize("name", RECORDERS[1:])
def test_options_that_only_sessions_use_are_pointed_out(name, warnings_logged):
    support.needs_tensorflow_2()
    getattr(profhooks, name)(sinks=[print], partition_graphs=True, trace_level="FULL_TRACE", report_tensors_on_oom=True)
    assert [text.split()[0] for text in warnings_logged()] == ["partition_graphs", "report_tensors_on_oom"]
