import pytest

from tests.surface.listing import PARTS, snapshot


@pytest.mark.parametrize("part", PARTS)
def test_nothing_public_is_lost_and_nothing_is_added_by_accident(part):
    pinned, present = set(snapshot(part).read_text().splitlines()), set(part())
    assert not pinned - present, "a program written against a release would break"
    assert not present - pinned, "document the new names, and pin them with `python -m tests.surface.listing`"
