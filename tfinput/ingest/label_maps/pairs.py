"""Gives each image its label image. Their names are equal, but for a suffix or a word such as "mask"."""

import posixpath
import re
from collections import Counter
from typing import NamedTuple

from tfinput.ingest.formats import folders, pairing
from tfinput.ingest.label_maps.layout import IMAGE_WORDS, LABEL_WORDS, Layout, own_folders
from tfinput.ingest.model.values import groups, loose
from tfinput.ingest.report import Kind, Report

_WORDS = f"(?:{IMAGE_WORDS}|{LABEL_WORDS})"
_ROLE_WORD = re.compile(rf"^{_WORDS}[-_. ]?(?=\d)|^{_WORDS}[-_. ]|[-_. ]{_WORDS}$", re.IGNORECASE)
# A suffix starts with a word that is no number. frame_1_2 is not a label of frame_1.
_SUFFIX_START = re.compile(r"(?<=.)[-_. ](?=\d*[^\W\d_])")


class Pair(NamedTuple):
    """Paths from the layout's root."""

    image: str
    label: str
    id: str


def pair(layout: Layout, report: Report) -> list[Pair]:
    """Returns the pairs in the order of their images, and reports every image that is in none."""
    images, labels, matches = layout.images, layout.labels, []
    for shortened in (False, True):
        stems = _shortened(images, labels, layout.shares_labels) if shortened else {}
        found = _matched(images, labels, stems)
        matches += [each for each in found if each.images and each.labels]
        images = [name for each in found if not each.labels for name in each.images]
        labels = [name for each in found if not each.images for name in each.labels]
    for name in sorted(images):
        report.add(Kind.NO_LABEL_IMAGE, name)
    for name in () if layout.shares_labels else sorted(labels):
        report.add(Kind.LABELS_WITHOUT_IMAGE, name)
    for each in matches:
        if len(each.images) > 1:
            report.add(Kind.AMBIGUOUS_IMAGE, f"{each.labels[0]} fits {' and '.join(each.images)}")
        elif len(each.labels) > 1:
            report.add(Kind.SEVERAL_LABEL_IMAGES, f"{each.images[0]} has {' and '.join(each.labels)}")
    pairs = sorted(
        (each.images[0], each.labels[0]) for each in matches if len(each.images + each.labels) == 2
    )
    names = [image for image, _ in pairs]
    ids = pairing.image_ids(names, list(map(pairing.stem, names)))
    return [Pair(image, label, str(id_)) for (image, label), id_ in zip(pairs, ids, strict=True)]


def _matched(images: list[str], labels: list[str], stems: dict[str, str]) -> list[pairing.Match]:
    """`stems` stand in for those of some files."""
    # A folder that all of one side lie in, and none of the other, is that side's own, under an unusual name.
    sides = [
        [set(own_folders(each)) for each in set(map(posixpath.dirname, names))] for names in (images, labels)
    ]
    one_sided = {
        part
        for own, other in (sides, sides[::-1])
        if own
        for part in set.intersection(*own).difference(*other)
        if not folders.is_split(part)
    }

    def key(name: str) -> str:
        parts = [part for part in own_folders(posixpath.dirname(name)) if part not in one_sided]
        return "/".join([*parts, f"{stems.get(name, pairing.stem(name))}.png"])

    by_label, by_image = groups(labels, key), groups(images, key)
    return [
        pairing.Match(
            [name for each in found.labels for name in by_label[each]],
            [name for each in found.images for name in by_image[each]],
        )
        for found in pairing.match(list(by_label), list(by_image))
    ]


def _shortened(images: list[str], labels: list[str], shares_labels: bool) -> dict[str, str]:
    """Returns stems without what only says which of the two a file is."""
    stems = {name: pairing.stem(name) for name in images}
    endings = {each[starts[-1] :] if (starts := _suffix_starts(each)) else "" for each in stems.values()}
    shared = endings.pop() if len(endings) == 1 < len(images) else ""
    stems = {name: _ROLE_WORD.sub("", stem.removesuffix(shared)) for name, stem in stems.items()}
    known, suffixes = set(map(loose, stems.values())), {}
    for name in labels:
        stem = pairing.stem(name)
        for end in [len(stem), *reversed(_suffix_starts(stem))]:
            if loose(short := _ROLE_WORD.sub("", stem[:end])) in known:
                stems[name], suffixes[name] = short, loose(stem[end:])
                break
    # A suffix that few have is part of a name: cat_big_mask is not the label of cat, where the others end in _mask.
    counts = Counter(suffixes.values())
    most = max(counts.values(), default=0)
    rare = {name for name, suffix in suffixes.items() if 2 * counts[suffix] <= most}
    # But cat_dog beside cat_cat is a second label image, unless it may be another split's.
    labelled = set() if shares_labels else {stems[name] for name in suffixes.keys() - rare}
    return {name: stem for name, stem in stems.items() if name not in rare or stem in labelled}


def _suffix_starts(stem: str) -> list[int]:
    return [found.start() for found in _SUFFIX_START.finditer(stem)]
