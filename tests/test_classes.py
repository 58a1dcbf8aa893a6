import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfinput.classes import unify
from tfinput.errors import DataError

LABEL_MAPS = st.lists(
    st.permutations("abcdef").flatmap(
        lambda names: st.lists(st.integers(1, 9), unique=True, max_size=6).map(
            lambda labels: dict(zip(labels, names, strict=False))
        )
    ),
    min_size=1,
    max_size=4,
)


@given(LABEL_MAPS)
def test_every_label_keeps_its_name_and_each_name_has_one_label(maps):
    names, changes = unify({str(number): own for number, own in enumerate(maps)})
    assert changes["0"] == {} and len(set(names.values())) == len(names)
    for number, own in enumerate(maps):
        assert {label: names[changes[str(number)].get(label, label)] for label in own} == own


@pytest.mark.parametrize(
    ("first", "second", "changes"),
    [
        ({1: "cat", 2: "Traffic light"}, {1: "traffic_light"}, {1: 2}),
        ({1: "A", 2: "a"}, {1: "a", 2: "A"}, {1: 2, 2: 1}),
        ({1: "a"}, {1: "a", 27: "A"}, {}),
        ({1: "crane"}, {1: "crane", 2: "crane"}, {}),
        ({1: "+", 2: "-"}, {1: "-", 2: "_"}, {1: 2, 2: 3}),
    ],
)
def test_spellings_are_one_class_unless_a_side_tells_them_apart(first, second, changes):
    assert unify({"first": first, "second": second}).changes["second"] == changes


def test_a_name_that_stands_twice_cannot_be_renumbered():
    with pytest.raises(DataError, match="'crane' names more than one"):
        unify({"first": {1: "crane", 2: "crane", 3: "cat"}, "second": {3: "crane"}})
