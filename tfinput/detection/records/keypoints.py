"""Which keypoints a set of records has, and which of them trade places in a mirror."""

import re
from collections.abc import Sequence

from tfinput.detection.records.facts import DetectionRecords
from tfinput.errors import ConfigError, DataError, escaped, nearest_hint
from tfinput.sources.tfrecord.schema import Keypoints

# The words of "left_eye", "LeftEye", "LEye" and "eye.L".
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}
_REMEDY = "List the pairs in keypoint_flip_pairs, which is [] if there are none, or set the flip probabilities to 0."


def keypoints_of(source: DetectionRecords) -> Keypoints:
    if not source.listed:
        raise DataError(
            f"use_keypoints is set, but no manifest says which keypoints {source.paths[0]} and the files with it "
            "have. Write the records with `tfinput convert`."
        )
    found = {}
    for path, content in source.contents.items():
        if content.keypoints is None:
            raise DataError(
                f"use_keypoints is set, but {path} lists no keypoints. Convert annotations that have them, such as "
                "COCO's person_keypoints files."
            )
        found[path] = content.keypoints
    (first, keypoints), *others = found.items()
    for path, other in others:
        if other != keypoints:
            raise DataError(
                f"{first} and {path} have different keypoints. Make them separate tasks of a mixture."
            )
    return keypoints


def flip_indices(
    keypoints: Keypoints, pairs: Sequence[tuple[int | str, int | str]] | None
) -> tuple[int, ...]:
    """Returns the point that each one becomes: by the config's `pairs`, else the annotations, else the names."""
    if pairs is not None:
        return _from_pairs(keypoints.names, pairs)
    if keypoints.flip_indices is not None:
        return tuple(keypoints.flip_indices)
    return _from_names(keypoints.names)


def _from_pairs(names: list[str], pairs: Sequence[tuple[int | str, int | str]]) -> tuple[int, ...]:
    def number(point: int | str) -> int:
        if isinstance(point, int) and point >= len(names):
            raise ConfigError(f"keypoint_flip_pairs has {point}, but the points are 0 to {len(names) - 1}.")
        if isinstance(point, str) and point not in names:
            raise ConfigError(
                f"keypoint_flip_pairs has {point!r}, which is no keypoint. {nearest_hint(point, names)}"
            )
        return point if isinstance(point, int) else names.index(point)

    twins: dict[int, int] = {}
    for pair in pairs:
        first, second = map(number, pair)
        if twins.setdefault(first, second) != second or twins.setdefault(second, first) != first:
            raise ConfigError(f"keypoint_flip_pairs gives a point of {list(pair)} two partners.")
    return tuple(twins.get(point, point) for point in range(len(names)))


def _from_names(names: list[str]) -> tuple[int, ...]:
    def words(name: str) -> list[str]:
        # "lefteye" is two words as well.
        spaced = re.sub(r"^(left|right)(?=[a-z])", r"\1 ", name, flags=re.IGNORECASE)
        return [word.lower() for word in _WORD.findall(spaced)]

    spelled, indices = list(map(words, names)), []
    for point, own in enumerate(spelled):
        twin = [_OTHER_SIDE.get(word, word) for word in own]
        if twin != own and spelled.count(twin) != 1:
            raise ConfigError(
                f"A flip swaps left and right, and the keypoint '{escaped(names[point])}' has no one twin. {_REMEDY}"
            )
        indices.append(point if twin == own else spelled.index(twin))
    if indices == list(range(len(names))):
        raise ConfigError(
            f"A flip swaps left and right keypoints, and names such as '{escaped(names[0])}' do not tell which "
            f"those are. {_REMEDY}"
        )
    return tuple(indices)
