"""The column `qid` of a table of pairs."""

import array
from collections.abc import Sequence

import numpy as np

from tfinput.sources.tables.labels.cells import INTEGER
from tfinput.sources.tables.rows import BadRow, Cell
from tfinput.sources.tables.table import Column


class QueryIds(Column):
    """int64: the file's own ids if all are integers, or else numbers from 0 in order of first appearance."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._rows = array.array("q")
        self._present: bool | None = None

    def convert(self, value: Cell) -> str | None:
        if isinstance(value, list):
            raise BadRow("has a list for a qid. A pair takes one.")
        if self._present is None:
            self._present = value is not None
        if self._present != (value is not None):
            raise BadRow("differs from the first row in having a qid. Give one to all rows, or to none.")
        return value and value.strip()

    def extend(self, values: Sequence[str | None]) -> None:
        given = (value for value in values if value is not None)
        self._rows.extend(self._numbers.setdefault(value, len(self._numbers)) for value in given)

    def numbers(self) -> np.ndarray | None:
        if not self._rows:
            return None
        numbers = np.array(self._rows, np.int64)
        if all(map(INTEGER.fullmatch, self._numbers)):
            numbers = np.array(list(map(int, self._numbers)), np.int64)[numbers]
        return numbers
