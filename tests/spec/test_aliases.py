import pytest

from nasflow.errors import InputError
from nasflow.spec.loading import parse_spec

START = "name: a\ndata: {source: digits}\n"
# Written out, this list has a billion items.
BOMB = "[&a0 [x]," + ",".join(f"&a{n + 1} [{','.join([f'*a{n}'] * 10)}]" for n in range(9)) + "]"


@pytest.mark.parametrize(
    ("value", "words"),
    [(BOMB, "repeat more than the limit of 100,000"), ("&a [*a]", "contain themselves")],
    ids=["nested", "circular"],
)
@pytest.mark.parametrize("line", ["space: {kind: %s}", "space: {decisions: {x: %s}}", "metric: %s", "? %s\n: 1"])
def test_aliases_that_expand_without_bound_are_refused(line, value, words):
    with pytest.raises(InputError, match=f"aliases in the spec {words}"):
        parse_spec((START + line % value).encode())


def test_such_aliases_are_refused_in_a_changed_value_too():
    with pytest.raises(InputError, match=r"aliases in the value of --set space\.kind"):
        parse_spec(START.encode(), [f"space.kind={BOMB}"])


def test_an_ordinary_alias_works():
    spec = parse_spec(f"{START}training: &both {{epochs: 2}}\nfinal: *both".encode())
    assert spec.final_training(spec.child_training).epochs == spec.child_training.epochs == 2
