"""Joins the iterators that ran to the transformations that the user wrote."""

from __future__ import annotations

import difflib
import itertools
from typing import Iterator, Sequence, Tuple

from profhooks.trace.input_pipeline import Dataset, kind_of

Path = Tuple[str, ...]  # Iterators' names, from the last stage on. One that is a numbered input ends in "@1".

BRANCHING_KINDS = frozenset({"Zip", "Concatenate", "DirectedInterleave"})
# The last of each is the one whose line matters.
_FUSED = {"MapAndBatch": ("Batch", "Map"), "ShuffleAndRepeat": ("Repeat", "Shuffle")}
_MOST_CHAINS = 256
_LEAST_LIKENESS = 0.6


def match(paths: Sequence[Path], pipelines: Sequence[Dataset]) -> dict[Path, Dataset]:
    """Leaves out a stage that TensorFlow added, and one that fits several lines equally well."""
    chains = [chain for last in pipelines for chain in itertools.islice(_chains(last), _MOST_CHAINS)]
    inner_paths = {path[:-1] for path in paths}
    matched: dict[Path, Dataset] = {}
    for leaf in (path for path in paths if path not in inner_paths and chains):
        ran = list(_words(leaf))
        words = [word for word, _ in ran]
        fits = [difflib.SequenceMatcher(None, words, [word for word, _ in chain], autojunk=False) for chain in chains]
        best = max(_LEAST_LIKENESS, *(fit.ratio() for fit in fits))
        found: dict[Path, list[Dataset]] = {}
        for fit, chain in zip(fits, chains):
            for at, written_at, size in fit.get_matching_blocks() if fit.ratio() == best else ():
                for (_, path), (_, dataset) in zip(ran[at : at + size], chain[written_at:]):
                    if path and dataset:
                        found.setdefault(path, []).append(dataset)
        for path, datasets in found.items():
            if len({dataset.source for dataset in datasets}) == 1:
                matched.setdefault(path, datasets[0])
    return matched


def _words(leaf: Path) -> Iterator[tuple[str, Path | None]]:
    for length, part in enumerate(leaf, 1):
        name, _, branch = part.partition("@")
        *others, kind = _FUSED.get(kind_of(name), (kind_of(name),))
        yield from ((word, None) for word in [branch, *others] if word)
        yield kind, leaf[:length]


def _chains(dataset: Dataset) -> Iterator[list[tuple[str, Dataset | None]]]:
    """Each way from `dataset` to a source."""
    kind = "Map" if dataset.kind == "MapAndBatch" else dataset.kind
    head: list[tuple[str, Dataset | None]] = [(kind, dataset)]
    if not dataset.inputs + dataset.inner:
        yield head
    for number, each in enumerate(dataset.inputs + dataset.inner):
        branch = [(str(number), None)] if kind in BRANCHING_KINDS else []
        yield from ([*head, *branch, *chain] for chain in _chains(each))


def refilling_shuffle(pipelines: Sequence[Dataset]) -> str | None:
    """The line of the one shuffle whose input ends, so that its buffer drains and fills again at each epoch."""
    lines = set()
    for last in pipelines:
        for chain in itertools.islice(_chains(last), _MOST_CHAINS):
            kinds = [kind for kind, _ in chain]
            at = kinds.index("Shuffle") if "Shuffle" in kinds else None
            shuffle = None if at is None or "Repeat" in kinds[at:] else chain[at][1]
            if shuffle:
                lines.add(shuffle.source)
    return lines.pop() if len(lines) == 1 else None
