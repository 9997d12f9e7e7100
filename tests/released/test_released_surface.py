"""No name, argument, flag, attribute, JSON key or column of a release is lost. See released_surface.py."""

import json

import pytest
import released_surface

PINNED = json.loads(released_surface.PINNED.read_text())


@pytest.mark.parametrize("part", PINNED)
def test_nothing_released_is_lost(part, released_inputs):
    facts = released_surface.PARTS[part](released_inputs)
    lost = [fact for fact in PINNED[part] if fact not in facts]
    assert not lost, "\n".join(lost)
