"""Lays out the stages of an input pipeline."""

from __future__ import annotations

from profhooks.render.text.blocks import Block, Heading, Table
from profhooks.trace.input_pipeline import InputPipeline, InputStage
from profhooks.units import format_us, short_source


def input_blocks(pipeline: InputPipeline | None) -> list[Block]:
    """In the order in which elements flow."""
    stages = pipeline.stages if pipeline else ()
    rows = [
        (
            stage.name,
            format_us(stage.self_us),
            str(stage.parallelism or "?"),
            short_source(stage.source),
            stage_note(stage),
        )
        for stage in reversed(stages)
    ]
    header = ("stage", ">own time a batch", ">parallel", "source", "note")
    return [Heading("Input pipeline"), Table(header, rows)] if rows else []


def stage_note(stage: InputStage) -> str:
    notes = {"bottleneck": stage.is_bottleneck, "holds the GIL" if stage.holds_gil else "Python": stage.runs_python}
    return ", ".join(note for note, applies in notes.items() if applies)
