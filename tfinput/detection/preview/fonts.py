"""Finds a font that has the letters of a text. Pillow's own covers little more than ASCII."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from PIL import ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_SIZE = 13
_FOLDERS = (
    *("~/.fonts", "~/.local/share/fonts", "/usr/local/share/fonts", "/usr/share/fonts"),
    *("~/Library/Fonts", "/Library/Fonts", "/System/Library/Fonts"),
    *(r"%WINDIR%\Fonts", r"%LOCALAPPDATA%\Microsoft\Windows\Fonts"),
)
# Unicode promises never to assign it, so a font draws its sign for a missing letter.
_NO_LETTER = "\uffff"


@functools.lru_cache(maxsize=1024)
def font_for(text: str) -> Font:
    """Returns Pillow's font if it has every letter, or else the system's font that lacks the fewest."""
    letters = {letter for letter in text if not letter.isspace()}
    best = ImageFont.load_default(_SIZE)
    fewest = len(letters)
    for font in itertools.chain([best], _system_fonts()):
        missing = _glyph(font, _NO_LETTER)
        lacking = sum(_glyph(font, letter) == missing for letter in letters)
        if not lacking:
            return font
        if lacking < fewest:
            best, fewest = font, lacking
    return best


def _glyph(font: Font, letter: str) -> bytes:
    return bytes(font.getmask(letter))


def _system_fonts() -> Iterator[Font]:
    folders = [Path(os.path.expandvars(os.path.expanduser(folder))) for folder in _FOLDERS]
    paths = [path for folder in folders for path in folder.rglob("*.[tToO][tT][fFcC]")]
    # The regular style of a family has the shortest name.
    for path in sorted(paths, key=lambda path: ("sans" not in path.name.lower(), len(path.name), path)):
        with contextlib.suppress(OSError):  # Fonts of coloured emoji come in a few fixed sizes.
            yield ImageFont.truetype(path, _SIZE)
