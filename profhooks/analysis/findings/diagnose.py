"""Runs every rule, and orders what they find."""

from __future__ import annotations

from profhooks.analysis.findings import cluster, loop, memory, step  # noqa: F401  Importing a module adds its rules.
from profhooks.analysis.findings.finding import Diagnosis, Finding
from profhooks.analysis.findings.rules import RULES, Facts

# By kind: the kinds that would describe the same time, less usefully.
_VAGUER_KINDS = {
    "eager_execution": ("many_tiny_ops",),
    "python_op": ("dominant_op", "cpu_fallback"),
    "dense_update": ("dominant_op", "cpu_fallback"),
    "cpu_fallback": ("dominant_op",),
}


def diagnose(facts: Facts, kept_kind: str | None = None) -> tuple[Diagnosis, ...]:
    """The largest saving comes first, and a slow start last. No other finding replaces one of `kept_kind`."""
    found = [each for rule in RULES for each in rule(facts)]
    found = [
        each for each in found if each.finding.kind == kept_kind or not any(_replaces(other, each) for other in found)
    ]
    found.sort(key=lambda each: (each.finding.kind == "slow_start", -(each.finding.saving_share or 0)))
    return tuple(found)


def _replaces(specific: Diagnosis, vague: Diagnosis) -> bool:
    if vague.may_be_the_work and vague.job_id is not None and vague.job_id == specific.job_id:
        return not specific.may_be_the_work and bool(specific.finding.saving_share)
    return (
        vague.finding.kind in _VAGUER_KINDS.get(specific.finding.kind, ())
        and vague.job_id == specific.job_id
        and set(vague.finding.ops[:1]) <= set(specific.finding.ops)
    )


def findings_in(facts: Facts, kept_kind: str | None = None) -> tuple[Finding, ...]:
    """For callers that show no evidence."""
    return tuple(found.finding for found in diagnose(facts, kept_kind))
