"""Runs a tokenizer.json through the `tokenizers` library, and reads what its folder says of special tokens."""

import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import tensorflow as tf

from tfinput.errors import DataError
from tfinput.sources.extras import import_text_extra
from tfinput.sources.files import open_binary
from tfinput.text.tokenizers.tokenizer import Runs, Template

_FILE = "tokenizer.json"
# A later one overrides an earlier one, as in transformers.
_CONFIGS = ("config.json", "tokenizer_config.json", "special_tokens_map.json")
# The configs of BERT and RoBERTa leave these to the model's class.
_USUAL_NAMES = {"pad": ("[PAD]", "<pad>"), "mask": ("[MASK]", "<mask>"), "unk": ("[UNK]", "<unk>")}
_PROBES = ("a 0", "b 1")
# From this many tokens a text, copying an array is quicker than going through a list.
_WORTH_AN_ARRAY = 64


class _AddedToken(msgspec.Struct):
    id: int
    content: str
    special: bool = False


class HuggingFaceFile:
    """A tokenizer.json, or the folder of one. Both the 0.x and the 1.x releases of the library can run it."""

    def __init__(self, path: str, *, keep_special_tokens: bool) -> None:
        path = os.path.expanduser(path)
        self.path = os.path.join(path, _FILE) if tf.io.gfile.isdir(path) else path
        if not tf.io.gfile.exists(self.path):
            raise DataError(
                f"There is no {self.path}. `tokenizer` should name a {_FILE}, or a folder that holds one. "
                f"Fetch a model's with: hf download MODEL --include '*.json' --local-dir FOLDER"
            )
        parts = _read_object(self.path, "For a BERT vocab.txt, set vocab_path.")
        text = msgspec.json.encode({**parts, "truncation": None, "padding": None})
        self.digest = hashlib.sha256(text + bytes([keep_special_tokens])).hexdigest()
        library = import_text_extra("tokenizers", f"A {_FILE} needs tokenizers")
        try:
            loaded = library.Tokenizer.from_str(text.decode())
            self._compiled = hasattr(loaded, "compile")
            self._tokenizer = loaded.compile() if self._compiled else loaded
            added = msgspec.json.decode(parts.get("added_tokens", b"[]"), type=list[_AddedToken])
        except Exception as error:  # The 0.x releases raise no narrower one.
            raise DataError(f"{self.path} is not a {_FILE} that tokenizers can run: {error}.") from None
        if self._compiled:
            self._encode = functools.partial(
                self._tokenizer.encode_batch, encode_special_tokens=not keep_special_tokens
            )
        else:
            self._tokenizer.encode_special_tokens = not keep_special_tokens
            self._encode = self._tokenizer.encode_batch_fast
        self.vocabulary: dict[str, int] = self._tokenizer.get_vocab()
        self.special = {token.content: self.vocabulary[token.content] for token in added if token.special}

    def encode(self, texts: Sequence[str]) -> Runs:
        encodings = self._call(self._encode, list(texts), add_special_tokens=False)
        lengths = np.fromiter(map(len, encodings), np.int64, len(encodings))
        if self._compiled and lengths.sum() > _WORTH_AN_ARRAY * len(lengths):
            arrays = [np.from_dlpack(each.ids_dlpack) for each in encodings if len(each)]
            return Runs(np.concatenate(arrays, dtype=np.int32), lengths)
        ids = itertools.chain.from_iterable(each.ids for each in encodings)
        return Runs(np.fromiter(ids, np.int32, lengths.sum()), lengths)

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

    def id_of(self, role: str) -> int | None:
        """Returns the id of the "eos", "sep", "pad", "mask" or "unk" token, if the folder tells."""
        named, number = self._configs.get(f"{role}_token"), self._configs.get(f"{role}_token_id")
        named = named.get("content") if isinstance(named, Mapping) else named
        number = number[0] if number and isinstance(number, list) else number
        if isinstance(named, str) and named in self.vocabulary:
            return self.vocabulary[named]
        if isinstance(number, int) and number in self.vocabulary.values():
            return number
        return next((self.special[name] for name in _USUAL_NAMES.get(role, ()) if name in self.special), None)

    @functools.cached_property
    def _configs(self) -> dict[str, Any]:
        paths = (os.path.join(os.path.dirname(self.path), name) for name in _CONFIGS)
        found = (_read_object(path, "Fetch it again.") for path in paths if tf.io.gfile.exists(path))
        return {
            key: msgspec.json.decode(value)
            for config in found
            for key, value in config.items()
            if key.endswith(("_token", "_token_id")) and bytes(value) != b"null"
        }

    def _call(self, encode: Callable[..., Any], texts: list[Any], **options: bool) -> Any:
        try:
            return encode(texts, **options)
        except Exception as error:
            raise DataError(f"{self.path} cannot tokenise a text: {error}.") from None


def _read_object(path: str, remedy: str) -> dict[str, msgspec.Raw]:
    try:
        with open_binary(path) as file:
            return msgspec.json.decode(file.read().decode("utf-8-sig"), type=dict[str, msgspec.Raw])
    except (OSError, tf.errors.OpError, UnicodeError, msgspec.DecodeError) as error:
        raise DataError(f"Cannot read {path} as a JSON object in UTF-8: {error}. {remedy}") from None
