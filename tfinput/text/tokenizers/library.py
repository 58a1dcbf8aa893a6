"""Runs a tokenizer through the `tokenizers` library, of the 0.x or the 1.x releases."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from tfinput.errors import DataError
from tfinput.sources.extras import import_text_extra
from tfinput.text.tokenizers.tokenizer import Runs, Template

if TYPE_CHECKING:
    from tokenizers import Encoding

_PROBES = ("a 0", "b 1")
# From this many tokens a text, copying an array is quicker than going through a list.
_WORTH_AN_ARRAY = 64


class LibraryTokenizer:
    """`parts` are those of a tokenizer.json, and `path` is the file that errors name."""

    def __init__(self, parts: Mapping[str, object], path: str) -> None:
        text = msgspec.json.encode({**parts, "truncation": None, "padding": None})
        self.path, self.digest = path, hashlib.sha256(text).hexdigest()
        library = import_text_extra("tokenizers", "This task needs tokenizers")
        try:
            loaded = library.Tokenizer.from_str(text.decode())
            self._compiled = hasattr(loaded, "compile")
            self._tokenizer = loaded.compile() if self._compiled else loaded
        except Exception as error:  # The 0.x releases raise no narrower one.
            raise DataError(f"{path} is not a tokenizer that tokenizers can run: {error}.") from None
        self._encode = self._tokenizer.encode_batch if self._compiled else self._tokenizer.encode_batch_fast

    def encode(self, texts: Sequence[str]) -> Runs:
        encodings = self._call(self._encode, list(texts), add_special_tokens=False)
        lengths = np.fromiter(map(len, encodings), np.int64, len(encodings))
        if self._compiled and lengths.sum() > _WORTH_AN_ARRAY * len(lengths):
            arrays = [np.from_dlpack(each.ids_dlpack) for each in encodings if len(each)]
            return Runs(np.concatenate(arrays, dtype=np.int32), lengths)
        ids = itertools.chain.from_iterable(each.ids for each in encodings)
        return Runs(np.fromiter(ids, np.int32, lengths.sum()), lengths)

    def decode(self, rows: Iterable[Sequence[int]]) -> list[str]:
        return [self._tokenizer.decode(list(map(int, ids)), skip_special_tokens=True) for ids in rows]

    def template(self, count: int) -> Template:
        """Returns the template for one text or two, by seeing what the library adds to some."""
        texts = _PROBES[:count]
        [whole] = self._call(self._tokenizer.encode_batch, [texts if count > 1 else texts[0]])
        ids, types, edges = whole.ids, whole.type_ids, [0]
        for text in texts:
            own = self.encode([text]).values.tolist()
            start = next((at for at in range(edges[-1], len(ids)) if ids[at : at + len(own)] == own), None)
            if start is None or not own:
                raise DataError(
                    f"{self.path} drops or reorders the texts {texts}, so its template is not known."
                )
            edges += [start, start + len(own)]
        gaps = list(map(slice, edges[::2], [*edges[1::2], len(ids)]))
        return Template(
            [ids[gap] for gap in gaps], [types[gap] for gap in gaps], [types[at] for at in edges[1::2]]
        )

    def _call(
        self, encode: Callable[..., list["Encoding"]], texts: Sequence[Sequence[str]], **options: bool
    ) -> list["Encoding"]:
        try:
            return encode(texts, **options)
        except Exception as error:
            raise DataError(f"{self.path} cannot tokenise a text: {error}.") from None
