"""One list of classes for sets of data that number theirs apart."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from tfinput.errors import DataError, escaped


class Classes(NamedTuple):
    """The `names` by label, and for each origin the `changes` from those of its own labels that differ."""

    names: dict[int, str]
    changes: dict[str, dict[int, int]]


def plain(name: str) -> str:
    """Returns what "Traffic light" and "traffic_light" have in common."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", name.casefold())


def unify(label_maps: Mapping[str, Mapping[int, str]]) -> Classes:
    """Gives equal names equal labels. The first origin keeps all of its own.

    Spellings count as equal unless either side tells them apart. A later origin's new name keeps its label if that is
    free, and otherwise gets the next after all.
    """
    names: dict[int, str] = {}
    changes = {}
    for origin, own in label_maps.items():
        known, own_labels = _by_spelling(names), _by_spelling(own)
        new, last = {}, max([*names, *own], default=0)
        for label, name in own.items():
            matches, twins = known.get(plain(name), []), own_labels[plain(name)]
            if len(matches) > 1 or len(twins) > 1:
                matches = [each for each in matches if names[each] == name]
                twins = [each for each in twins if own[each] == name]
            if label in matches or (label not in names and (not matches or len(twins) > 1)):
                new[label] = label
            elif not matches:
                new[label] = last = last + 1
            elif len(matches) == len(twins) == 1:
                new[label] = matches[0]
            else:
                raise DataError(
                    f"{origin} and the data before it number their classes differently, and '{escaped(name)}' names "
                    "more than one. Give those different names."
                )
        names = {new[label]: name for label, name in own.items()} | names
        changes[origin] = {label: other for label, other in new.items() if other != label}
    return Classes(dict(sorted(names.items())), changes)


def _by_spelling(names: Mapping[int, str]) -> dict[str, list[int]]:
    labels: dict[str, list[int]] = {}
    for label, name in names.items():
        labels.setdefault(plain(name), []).append(label)
    return labels
