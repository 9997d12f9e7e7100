"""What to say of a slow input pipeline. It asks for nothing that the pipeline does already."""

from __future__ import annotations

from profhooks.analysis.findings.ledger import named
from profhooks.trace.input_pipeline import InputPipeline, InputStage, kind_of
from profhooks.units import format_us

_READERS = frozenset({"TFRecord", "TextLine", "FixedLengthRecord", "CSV", "FlatMap", "Interleave"})
_UNKNOWN = "Make the dataset's slowest stage cheaper or more parallel, or cache it; give a queue more threads."


def bottleneck_sentence(pipeline: InputPipeline | None) -> str:
    """With a space before it; or nothing."""
    stage = pipeline.bottleneck if pipeline else None
    if stage is None:
        return ""
    gil = ", in Python code that holds the GIL" if stage.holds_gil else ""
    return f" The bottleneck is {named(stage.name, stage.source)}: {format_us(stage.self_us)} a batch{gil}."


def advice_for(pipeline: InputPipeline | None) -> str:
    stage = pipeline.bottleneck if pipeline else None
    if pipeline is None or stage is None:
        return _UNKNOWN
    later = pipeline.after(stage)
    kinds = {kind_of(each.iterator) for each in later}
    sentences = [_remedy(stage, later)]
    if "Cache" in kinds:
        sentences.append("The cache after it helps only once an epoch has been read to its end.")
    elif kind_of(stage.iterator) not in ("Shuffle", "Cache"):
        sentences.append("If its results are the same in each epoch, put cache() after it.")
    if "Prefetch" not in kinds:
        sentences.append("End the pipeline with prefetch().")
    return " ".join(sentences)


def _remedy(stage: InputStage, later: list[InputStage]) -> str:
    kind = kind_of(stage.iterator)
    if stage.holds_gil:
        return "More threads cannot help: use TensorFlow ops or whole-array NumPy, or run it in other processes."
    if kind == "Generator":
        return "A generator runs on one thread: move its work into a map() with num_parallel_calls."
    if kind in _READERS:
        is_parallel = any(kind_of(each.iterator) == "Interleave" and each.parallelism != 1 for each in [stage, *later])
        if is_parallel:
            return "Read more files at once, with a longer cycle_length, or move them to faster storage."
        return "Read several files at once, with interleave() and num_parallel_calls."
    if kind not in ("Map", "MapAndBatch"):
        return "Give that stage less to do, such as fewer or smaller elements."
    if stage.parallelism == 1:
        return "Give that map() num_parallel_calls above 1."
    if stage.runs_python and stage.holds_gil is None:
        return "It runs Python, which more threads help only if it lets go of the GIL: otherwise use TensorFlow ops."
    calls = f"{stage.parallelism} calls" if stage.parallelism else "several calls"
    return f"It makes {calls} at once: allow more if it waits for I/O or cores are idle, or else make it cheaper."
