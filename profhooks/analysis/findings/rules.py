"""A rule is a function that reads the facts of a job and yields the findings of one kind."""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple, Sequence

from profhooks.analysis.findings.finding import Diagnosis
from profhooks.analysis.groups import Group
from profhooks.analysis.job.matching import Job
from profhooks.analysis.memory.growth import MemorySample
from profhooks.analysis.time.symptoms import Symptoms

# A shorter loss is within the cost of tracing itself.
LEAST_LOSS_US = 1000


class Facts(NamedTuple):
    """What is known of a job. A caller gives what it has, and a rule whose facts are missing finds nothing."""

    symptoms: Sequence[Symptoms] = ()  # One for each trace.
    groups: Sequence[Group] = ()  # Without groups, traces are sorted by their labels.
    memory_samples: Sequence[MemorySample] = ()
    jobs: Sequence[Job] = ()


Rule = Callable[[Facts], Iterator[Diagnosis]]
RULES: list[Rule] = []


def rule(function: Rule) -> Rule:
    """Adds `function` to the rules that `diagnose` runs."""
    RULES.append(function)
    return function
