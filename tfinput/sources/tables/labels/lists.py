"""Reads a list back from the text that a data frame makes of it in a cell."""

import ast
import contextlib
import json
import re

from tfinput.errors import escaped
from tfinput.sources.tables.rows import BadRow

# Class numbers with no brackets around them, as in 2,25.
CLASS_LIST = re.compile(r"[0-9]+(?:(?: *(?P<separator>[,;|]) *| +)[0-9]+)+")

_STRING = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*["]"""
_VALUE = rf"{_STRING}|-?[0-9]+(?:\.[0-9]*)?"
# NumPy puts no commas between the items of an array, and its scalars print as np.int64(3).
_ITEM = rf"(?:np\.\w+\((?:{_VALUE})\)|{_VALUE})"
_ITEMS = rf"{_ITEM}(?:(?:,\s*|\s+){_ITEM})*,?"
_LIST = re.compile(rf"\[(?:\s*{_ITEMS})?\]|\((?=.*,){_ITEMS}\)|\{{{_ITEMS}\}}")
_EACH_VALUE = re.compile(rf"(?:np\.\w+\()?({_VALUE})")
_NEARLY_A_LIST = re.compile(r"\[.*[,'\" ].*\]|\[['\"].*", re.DOTALL)


def spelled_list(cell: str, *, strict: bool) -> list[str] | None:
    """Returns the items of a cell such as ['a', 'b'], ["a","b"] or [1 2], or None for any other text.

    If `strict`, a cell that is nearly such a list is a bad row, so that no bracket becomes part of a class.
    """
    cell = cell.strip()
    if not cell.startswith(("[", "(", "{")):
        return None
    if _LIST.fullmatch(cell):
        with contextlib.suppress(SyntaxError, ValueError):
            items = list(map(_unquoted, _EACH_VALUE.findall(cell)))
            "".join(items).encode()  # Half of a surrogate pair is no text.
            return items
    if strict and _NEARLY_A_LIST.fullmatch(cell):
        raise BadRow(
            f"has {escaped(cell[:40])!r}, which is not a whole list of quoted texts or of numbers. "
            "Save the table as JSON Lines or Parquet, which keep lists."
        )
    return None


def _unquoted(value: str) -> str:
    if value[0] not in "'\"":
        return re.sub(r"\.0*$", "", value)
    if "\\" not in value:
        return value[1:-1]
    with contextlib.suppress(ValueError):
        return json.loads(value)
    return ast.literal_eval(value)
