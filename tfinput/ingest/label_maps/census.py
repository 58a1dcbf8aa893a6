"""Adds up what a set of label images holds, and tells what shows only across many: blur, and palettes that disagree."""

from collections import Counter

from tfinput.ingest.label_maps.pixels import Tally
from tfinput.ingest.label_maps.schema import COLOURED, Stored
from tfinput.ingest.report import Kind, Report

# Nearly all pixels of a blur's value lie on a slope. A class has an inside, and a thin line is a ridge or a valley.
_SLOPED_SHARE = 0.8
_FEWEST_BLUR_VALUES = 3
# Edges are a small part of an image, unlike a gradient of classes.
_LARGEST_BLUR_SHARE = 0.3
_FULL_RANGE = 200


class Census:
    """`is_rgb` says whether any label image was stored as colours, be they grey."""

    def __init__(self) -> None:
        self.is_rgb = False
        self._stored: dict[int, Stored] = {}
        self._between: Counter[int] = Counter()
        self._jpeg: str | None = None
        # The first label image with each (index, colour) of a palette.
        self._palettes: dict[tuple[int, tuple[int, ...]], str] = {}

    def add(self, name: str, tally: Tally) -> None:
        self.is_rgb |= tally.is_rgb
        self._jpeg = self._jpeg or (name if tally.is_jpeg else None)
        codes = tally.codes.tolist()
        for code, pixels, between in zip(codes, tally.pixels.tolist(), tally.between.tolist(), strict=True):
            stored = self._stored.setdefault(code, Stored(code, 0, 0, name))
            stored.pixels, stored.images = stored.pixels + pixels, stored.images + 1
            self._between[code] += between
        for code, colour in zip(codes, () if tally.palette is None else tally.palette.tolist(), strict=False):
            self._palettes.setdefault((code, tuple(colour)), name)

    def stored(self) -> list[Stored]:
        return [self._stored[code] for code in sorted(self._stored)]

    def blur(self) -> str | None:
        """Returns the sign that edges have values between those of their classes, if there is one."""
        if self._jpeg:
            return f"{self._jpeg} is a JPEG"
        stored = self.stored()
        # A JPEG that was saved again as a PNG rings around white. Classes that reach so high leave few values out.
        codes = [each.code for each in stored]
        if codes == [0, 1, 254, 255] or (codes[-3:] == [253, 254, 255] and len(codes) < _FULL_RANGE):
            return f"{stored[-2].example} has 254 beside 255, as a former JPEG does"
        sloped = [each for each in stored if self._between[each.code] >= _SLOPED_SHARE * each.pixels]
        share = sum(each.pixels for each in sloped) / max(sum(each.pixels for each in stored), 1)
        if len(sloped) < _FEWEST_BLUR_VALUES or share > _LARGEST_BLUR_SHARE:
            return None
        return f"{len(sloped):,} of their {len(stored):,} values lie only on edges, as in {sloped[0].example}"

    def check(self, report: Report) -> None:
        """Reports what no config can mend."""
        coloured = next((each.example for each in self.stored() if each.code >= COLOURED), None)
        if coloured and (blur := self.blur()):
            report.add(Kind.BLURRED_LABELS, blur)
        elif coloured and self._palettes:
            first = next(iter(self._palettes.values()))
            report.add(Kind.PALETTES_DISAGREE, f"{first} has a palette, and {coloured} has plain colours")
        # A PNG optimiser numbers each file's colours anew. Colours that differ for one index alone do no harm.
        colours = Counter(index for index, _ in self._palettes)
        first_use: dict[tuple[int, ...], tuple[int, str]] = {}
        for (index, colour), name in self._palettes.items():
            other, other_name = first_use.setdefault(colour, (index, name))
            if other_name != name and max(colours[index], colours[other]) > 1:
                report.add(
                    Kind.PALETTES_DISAGREE,
                    f"{colour} is index {other} in {other_name}, and {index} in {name}",
                )
                return
