"""One list of classes for sets of data that number theirs apart."""

from collections.abc import Mapping
from typing import NamedTuple

from tfinput.errors import DataError, escaped


class Classes(NamedTuple):
    """The `names` by label, and for each origin the `changes` from those of its own labels that differ."""

    names: dict[int, str]
    changes: dict[str, dict[int, int]]


def unify(label_maps: Mapping[str, Mapping[int, str]]) -> Classes:
    """Gives equal names equal labels, in any letter case. The first origin keeps all of its own.

    A later origin's new name keeps its label if that is free, and otherwise gets the next after all.
    """
    names: dict[int, str] = {}
    labels: dict[str, list[int]] = {}
    changes = {}
    for origin, own in label_maps.items():
        new, last = {}, max([*names, *own], default=0)
        for label, name in own.items():
            known = labels.get(name.casefold(), [])
            if len(known) > 1 and label not in known:
                raise DataError(
                    f"{origin} has the class '{escaped(name)}', which the data before it has twice, as labels "
                    f"{known[0]} and {known[1]}. Give those two different names."
                )
            if known:
                new[label] = label if label in known else known[0]
            else:
                last += label in names
                new[label] = last if label in names else label
        for label, name in own.items():
            if new[label] not in names:
                names[new[label]] = name
                labels.setdefault(name.casefold(), []).append(new[label])
        changes[origin] = {label: other for label, other in new.items() if other != label}
    return Classes(dict(sorted(names.items())), changes)
