"""Runs every rule, and orders what they find."""

from __future__ import annotations

from profhooks.analysis.findings import cluster, loop, memory, step  # noqa: F401  Importing a module adds its rules.
from profhooks.analysis.findings.finding import Diagnosis, Finding
from profhooks.analysis.findings.rules import RULES, Facts

# A finding about an eager step's ops would describe the same time as `eager_execution`, less usefully.
_VAGUER_KINDS = {"eager_execution": "many_tiny_ops"}


def diagnose(facts: Facts) -> tuple[Diagnosis, ...]:
    """The largest saving comes first, and a slow start last."""
    found = [each for rule in RULES for each in rule(facts)]
    explained = {(_VAGUER_KINDS.get(each.finding.kind), each.job_id) for each in found}
    found = [each for each in found if (each.finding.kind, each.job_id) not in explained]
    found.sort(key=lambda each: (each.finding.kind == "slow_start", -(each.finding.saving_share or 0)))
    return tuple(found)


def findings_in(facts: Facts) -> tuple[Finding, ...]:
    """For callers that show no evidence."""
    return tuple(found.finding for found in diagnose(facts))
