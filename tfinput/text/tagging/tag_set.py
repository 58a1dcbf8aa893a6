"""The classes of a tagger, in which a config may name whole tags or the entities that they mark."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tfinput.classes import DROPPED, ClassOptions, plain, unify
from tfinput.errors import DataError, escaped

OUTSIDE = "O"
# The prefixes of IOB, IOBES and BILOU.
PREFIXED = re.compile(r"(?P<prefix>[BIESLU])-(?P<entity>.+)")
UNTAGGED = -1


class TagSet(NamedTuple):
    """The `names` by target, which bare numbers lack, and the `targets` of the tags that the files spell.

    A tag that `targets` lacks has the target `other`, or with None it is a number and its own target.
    """

    names: dict[int, str]
    targets: Mapping[str, int]
    other: int | None

    def target(self, tag: str) -> int:
        if tag in self.targets:
            return self.targets[tag]
        if self.other is None or re.fullmatch(r"-[0-9]+", tag):
            return int(tag)
        for kept, target in self.targets.items():
            if target not in (self.other, UNTAGGED) and _entity(kept) == _entity(tag):
                raise DataError(
                    f"The training files lack the tag '{escaped(tag)}', but `classes` keeps '{escaped(kept)}', so it "
                    "cannot be left out. Correct it, or list every tag in label_map."
                )
        return self.other


def changed(tags: TagSet, options: ClassOptions, elsewhere: Collection[str] = ()) -> TagSet:
    """Applies `rename_classes` and `classes`. A tag that is left out becomes O, or no tag where there is no O."""
    names, changes = unify(
        {"": tags.names}, as_tags(options, tags.names.values()), elsewhere=lambda: elsewhere
    )
    other = next((label for label, name in names.items() if name == OUTSIDE), UNTAGGED)
    targets = {name: label for label, name in names.items() if not name.isdecimal()}
    for tag, label in tags.targets.items():
        targets[tag] = other if changes[""].get(label) == DROPPED else changes[""].get(label, label)
    return TagSet(names, targets, other)


def as_tags(options: ClassOptions, tags: Collection[str]) -> ClassOptions:
    """Returns the options with each entity, such as PER, spelled out as its tags."""
    renames = {
        tag: new if tag == old or new == OUTSIDE else tag[:2] + new
        for old, new in options.rename_classes.items()
        for tag in _tags_of(old, tags)
    }
    if not options.classes:
        return ClassOptions(rename_classes=renames)
    renamed = list(dict.fromkeys(renames.get(tag, tag) for tag in tags))
    classes = [tag for name in options.classes for tag in _tags_of(name, renamed)]
    outside = [OUTSIDE] if OUTSIDE in renamed and OUTSIDE not in classes else []
    return ClassOptions(rename_classes=renames, classes=(*outside, *classes))


def are_whole_tags(names: Collection[str]) -> bool:
    """Whether these are all of a tagger's classes, and no entities whose tags only the files know."""
    return OUTSIDE in names and all(name == OUTSIDE or PREFIXED.fullmatch(name) for name in names)


def _entity(tag: str) -> str:
    return plain(found["entity"] if (found := PREFIXED.fullmatch(tag)) else tag)


def _tags_of(name: str, tags: Collection[str]) -> list[str]:
    own = [tag for tag in tags if PREFIXED.fullmatch(tag) and _entity(tag) == plain(name)]
    return own if own and name not in tags else [name]
