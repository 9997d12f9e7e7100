"""Runs every rule, and orders what they find."""

from __future__ import annotations

from profhooks.analysis.findings import cluster, memory, step  # noqa: F401  Importing a module adds its rules.
from profhooks.analysis.findings.finding import Diagnosis, Finding, View
from profhooks.analysis.findings.rules import RULES, Facts


def diagnose(facts: Facts) -> tuple[Diagnosis, ...]:
    """The findings inside a step come first, one train op after another."""
    group_of = {index: number for number, group in enumerate(facts.groups) for index in group.members}

    def place(found: Diagnosis) -> int:
        if found.view is View.ONE_STEP and found.trace_index is not None:
            return group_of.get(found.trace_index, found.trace_index)
        return len(facts.symptoms)

    return tuple(sorted((found for rule in RULES for found in rule(facts)), key=place))


def findings_in(facts: Facts) -> tuple[Finding, ...]:
    """For callers that show no evidence."""
    return tuple(found.finding for found in diagnose(facts))
