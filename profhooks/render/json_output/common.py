"""What the JSON of several commands shares."""

from __future__ import annotations

import json
from typing import Dict, Mapping

from profhooks.analysis.findings.finding import Finding

Json = Dict[str, object]


def as_json(value: Mapping[str, object]) -> str:
    return json.dumps(value, allow_nan=False)


def finding_json(finding: Finding) -> Json:
    return {
        "kind": finding.kind,
        "message": finding.message,
        "advice": finding.advice,
        "ops": finding.ops,
        "step": finding.step,
        "task": finding.task,
        "bytes_per_step": finding.bytes_per_step,
        "source": finding.source,
        "saving_share": finding.saving_share,
    }
