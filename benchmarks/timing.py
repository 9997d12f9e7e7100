"""Interleaved timing, and rows of results."""

from __future__ import annotations

import gc
import statistics
import time
from typing import Callable


def timed(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleave(contenders: dict, rounds: int) -> list[dict]:
    """Each round's figures by contender, after one round of warm-up. Every other round goes backwards."""
    results = []
    for number in range(rounds + 1):
        names = list(contenders)[:: -1 if number % 2 else 1]
        results.append({name: contenders[name]() for name in names})
    return results[1:]


def median(rounds: list[dict], figure: Callable[[dict], float]) -> float:
    """Ratios and differences are taken within a round, so that the machine's drift cancels."""
    return statistics.median(map(figure, rounds))


def row(label: str, value: str, target: str = "", is_met: bool = True) -> None:
    verdict = f"target {target}: {'met' if is_met else 'MISSED'}" if target else ""
    print(f"  {label:<56}{value:>14}  {verdict}".rstrip(), flush=True)
