import ast
import re

import pytest
import support
import synthetic

import profhooks

# Each may import from those before it.
LAYERS = ["log", "units", "checks", "files", "schedule", "trace", "analysis", "render", "sinks"]
LAYERS += ["recording", "estimate", "flags", "memory_util", "cli"]


def test_imports_point_one_way():
    upward = []
    for path in (support.ROOT / "profhooks").rglob("*.py"):
        layer = path.relative_to(support.ROOT / "profhooks").parts[0].replace(".py", "")
        for node in ast.walk(ast.parse(path.read_text())):
            if layer in LAYERS and isinstance(node, ast.ImportFrom) and node.module.startswith("profhooks"):
                for target in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    if target in LAYERS[LAYERS.index(layer) + 1 :]:
                        upward.append((path.name, node.module))
    assert upward == [("result.py", "profhooks.render.notebook")]


def test_reading_and_commands_do_not_load_tensorflow(tmp_path):
    synthetic.save(tmp_path / "saved", [synthetic.trace(synthetic.gpu_rows("a"), 1)])
    code = """
        import sys, profhooks
        from profhooks import flags
        from profhooks import memory_util
        from profhooks.cli.main import main
        flags.define_flags()
        for sink in (profhooks.ChromeTraceSink, profhooks.MemoryPeakSink, profhooks.RunMetadataSink):
            sink("again")(profhooks.load("saved")[0])
        for line in ("summary saved", "memory saved", "chrome saved -o c", "report saved", "diff saved saved"):
            assert main(line.split()) == 0
        try:
            main(["--help"])
        except SystemExit:
            print("tensorflow" in sys.modules)
    """
    assert support.python(support.script(tmp_path, code), cwd=tmp_path).stdout.splitlines()[-1] == "False"


def test_every_public_name_resolves_and_is_visible_to_type_checkers():
    for_checkers = re.findall(r"import \w+ as (\w+)", (support.ROOT / "profhooks" / "__init__.py").read_text())
    assert sorted(for_checkers) == sorted(profhooks.__all__)
    assert all(callable(getattr(profhooks, name)) for name in profhooks.__all__)
    with pytest.raises(AttributeError):
        _ = profhooks.TraceHooks
