"""No name, argument, flag, attribute, JSON key or column of a release is lost. See released_surface.py."""

import json
import re

import pytest
import released_surface

PINNED = json.loads(released_surface.PINNED.read_text())


def field_of(fact):
    found = re.fullmatch(r"(.*)\[\d+\] is \w+", fact)
    return found and found.group(1)


@pytest.mark.parametrize("part", PINNED)
def test_nothing_released_is_lost(part, released_inputs):
    facts = released_surface.PARTS[part](released_inputs)
    lost = [fact for fact in PINNED[part] if fact not in facts]
    assert not lost, "\n".join(lost)
    # A longer tuple would no longer unpack.
    pinned_tuples = {field_of(fact) for fact in PINNED[part]} - {None}
    assert not [fact for fact in set(facts) - set(PINNED[part]) if field_of(fact) in pinned_tuples]
