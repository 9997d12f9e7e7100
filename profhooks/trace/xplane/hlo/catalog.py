"""Finds the program that ran, among all those that the process has compiled."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, Collection

from profhooks.trace.xplane.hlo.buffers import requested_blocks
from profhooks.trace.xplane.hlo.messages import parse_program, serialized_programs
from profhooks.trace.xplane.hlo.program import HloOp, Program, unexplained

_LISTED = re.compile(r"(.*)\((\d+)\)")


class Catalog:
    """A program is parsed only when it is needed, and once for all of a profile's steps."""

    def __init__(self, profile: bytes) -> None:
        self._serialized = serialized_programs(profile)
        self._parsed: dict[str, Any] = {}
        self._programs: dict[str, Program] = {}
        self._by_id: dict[tuple[object, object], Program | None] = {}
        self._requests: dict[str, Counter[int]] = {}

    def __bool__(self) -> bool:
        return bool(self._serialized)

    def with_id(self, module: object, program_id: object) -> Program | None:
        """For an event that names its program. The oldest give no id."""
        for key in self._serialized:
            listed = _LISTED.fullmatch(key)
            if listed and listed[1] == module and (program_id is None or listed[2] == str(program_id)):
                return self._program(key)
        return None

    def op_of(self, stats: dict[str, Any], hlo_name: str) -> HloOp:
        """For an event with these stats. Without its program, an op has only XLA's name."""
        key = stats.get("hlo_module"), stats.get("program_id")
        if key not in self._by_id:
            self._by_id[key] = self.with_id(*key)
        program = self._by_id[key]
        return program.op_named(hlo_name) if program else unexplained(hlo_name)

    def like(self, hlo_names: Collection[str], requests_bytes: list[int]) -> Program | None:
        """The program that has these instructions and asks for blocks of these sizes. Of equals, the latest."""
        made = Counter(requests_bytes)
        # Some allocators report only large blocks, so the largest decides.
        keys = [key for key in self._serialized if max(self._blocks(key), default=0) in made]
        keys.sort(key=lambda key: (sum((self._blocks(key) & made).elements()), _id_of(key)), reverse=True)
        if not hlo_names:
            return self._program(keys[0]) if keys else None
        for key in keys + sorted(self._serialized, key=_id_of, reverse=True):
            if all(name in self._program(key).ids for name in hlo_names):
                return self._program(key)
        return None

    def _blocks(self, key: str) -> Counter[int]:
        if key not in self._requests:
            self._requests[key] = Counter(block.size for block in requested_blocks(self._hlo(key).assignment))
        return self._requests[key]

    def _hlo(self, key: str) -> Any:
        if key not in self._parsed:
            self._parsed[key] = parse_program(self._serialized[key])
        return self._parsed[key]

    def _program(self, key: str) -> Program:
        if key not in self._programs:
            self._programs[key] = Program(self._hlo(key))
        return self._programs[key]


def _id_of(key: str) -> int:
    listed = _LISTED.fullmatch(key)
    return int(listed[2]) if listed else 0
