"""How tables write that a row has no label."""

from collections.abc import Collection, Sequence

from tfinput.classes import ClassOptions
from tfinput.errors import ConfigError

# SNLI and the test sets of GLUE write -1. PyTorch's losses ignore -100.
NO_LABEL = (-1, -100)
# SNLI's own files write "-". The others are those of spreadsheets, data frames and databases.
_BLANKS = {"-", "--", "–", "—", "?", "n/a", "n.a.", "<na>", "nan", "null", "\\n"}
_BLANKS |= {"#n/a", "#value!", "#ref!", "#name?", "#div/0!", "#num!", "#null!"}
# Beside its counterpart, such a sign is a class: a sentiment, or the mark that ends a sentence.
_COUNTERPARTS = {"-": "+", "--": "++", "?": "!"}
# Among names these may be classes, as North America and a severity of None are. R and Python write them for a gap.
MAYBE_BLANK = frozenset(["NA", "na", "None"])


def is_blank(label: str) -> bool:
    """Whether a label looks like none, also among names."""
    return label.lower() in _BLANKS or label.removesuffix(".0") in map(str, NO_LABEL)


def is_blank_among_numbers(label: str) -> bool:
    return label.lower() in _BLANKS or label.lower() in ("na", "none")


def signs_in(labels: Collection[str]) -> set[str]:
    """Returns those of training's distinct labels that look like none, but are classes."""
    return {sign for sign, other in _COUNTERPARTS.items() if sign in labels and other in labels}


def marks_of_no_label(labels: Collection[float]) -> Collection[int] | None:
    """Returns the numbers that mean "no label", given the distinct labels of training. None if that is open."""
    negative, others = {label for label in labels if label < 0}, set(labels) - {-100}
    if negative - set(NO_LABEL) or (negative and not all(float(label).is_integer() for label in labels)):
        return ()
    if others == {-1, 1}:
        return (-100,)
    # Three sentiments, or two classes and a gap?
    return None if others in ({-1, 0}, {-1, 0, 1}) else NO_LABEL


def settled_marks(
    marks: Collection[int] | None, options: ClassOptions, paths: Sequence[str], key: str
) -> list[int]:
    """Returns those of `marks_of_no_label` that the config does not call classes. An error offers its `key`."""
    stated = options.stated_names
    if marks is None and not (options.classes or "-1" in stated):
        raise ConfigError(
            f"{', '.join(paths)}: the label -1 beside 0 may be a class, or may mean that a row has no label. "
            f"Set {key}: [-1, 0, 1] for three classes, or {key}: [0, 1] to leave those rows out."
        )
    return [mark for mark in (NO_LABEL if marks is None else marks) if str(mark) not in stated]
