"""Reads a tokenizer.json, and what its folder says of special tokens."""

import functools
import os
import secrets
from collections.abc import Collection, Mapping

import msgspec
import tensorflow as tf

from tfinput.errors import DataError
from tfinput.sources.metadata import read_json
from tfinput.text.tokenizers.library import LibraryTokenizer

_FILE = "tokenizer.json"
# A later one overrides an earlier one, as in transformers.
_CONFIGS = ("config.json", "tokenizer_config.json", "special_tokens_map.json")
# The configs of BERT and RoBERTa leave these to the model's class.
_USUAL_NAMES = {"pad": ("[PAD]", "<pad>"), "mask": ("[MASK]", "<mask>"), "unk": ("[UNK]", "<unk>")}


class _AddedToken(msgspec.Struct):
    content: str
    special: bool = False


class HuggingFaceFile(LibraryTokenizer):
    """A tokenizer.json, or the folder of one."""

    def __init__(self, path: str) -> None:
        path = os.path.expanduser(path)
        path = os.path.join(path, _FILE) if tf.io.gfile.isdir(path) else path
        if not tf.io.gfile.exists(path):
            raise DataError(
                f"There is no {path}. `tokenizer` should name a {_FILE}, or a folder that holds one. "
                f"Fetch a model's with: hf download MODEL --include '*.json' --include '*.jinja' --local-dir FOLDER"
            )
        parts = read_json(path, dict[str, msgspec.Raw], "For a BERT vocab.txt, set vocab_path.")
        super().__init__(parts, path)
        self.vocabulary: dict[str, int] = self._tokenizer.get_vocab()
        added = msgspec.json.decode(parts.get("added_tokens", b"[]"), type=list[_AddedToken] | None) or []
        self.added = {token.content: self.vocabulary[token.content] for token in added}
        # The 1.x releases may list an added token once more, spelled in bytes, and in any order.
        names = {id_: token for token, id_ in self.added.items()}
        self.vocabulary = {
            token: id_ for token, id_ in self.vocabulary.items() if names.get(id_, token) == token
        }
        self.special = {token.content: self.added[token.content] for token in added if token.special}
        self._parts = parts
        self.secret = secrets.token_hex(16)

    def without(self, tokens: Collection[str]) -> LibraryTokenizer:
        """Returns a twin in which no text spells these added tokens, because their names end with `secret`.

        The library's `encode_special_tokens` will not do: the models of T5 and XLM-R hold them as pieces too.
        """
        names = {token: token + self.secret for token in tokens}
        added, model = (msgspec.json.decode(self._parts[key]) for key in ("added_tokens", "model"))
        for token in added:
            token["content"] = names.get(token["content"], token["content"])
        if isinstance(pieces := model["vocab"], list):
            model["vocab"] = [(names.get(piece, piece), score) for piece, score in pieces]
        else:
            model["vocab"] = {names.get(piece, piece): id_ for piece, id_ in pieces.items()}
        if model.get("unk_token") in names:
            model["unk_token"] = names[model["unk_token"]]
        if "merges" in model:
            pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
            model["merges"] = [pair for pair in pairs if names.keys().isdisjoint([*pair, "".join(pair)])]
        return LibraryTokenizer(
            {**self._parts, "added_tokens": added, "model": model, "post_processor": None}, self.path
        )

    def id_of(self, role: str) -> int | None:
        """Returns the id of the "bos", "eos", "sep", "pad", "mask" or "unk" token, if the folder tells."""
        named, number = self.named_tokens.get(f"{role}_token"), self._configs.get(f"{role}_token_id")
        number = number[0] if number and isinstance(number, list) else number
        if named is not None and named in self.vocabulary:
            return self.vocabulary[named]
        if isinstance(number, int) and number in self.vocabulary.values():
            return number
        return next((self.special[name] for name in _USUAL_NAMES.get(role, ()) if name in self.special), None)

    @functools.cached_property
    def named_tokens(self) -> dict[str, str]:
        """What the configs spell out, as {"eos_token": "</s>"}."""
        values = {
            key: value.get("content") if isinstance(value, Mapping) else value
            for key, value in self._configs.items()
        }
        return {
            key: value for key, value in values.items() if key.endswith("_token") and isinstance(value, str)
        }

    @functools.cached_property
    def _configs(self) -> dict[str, object]:
        paths = (os.path.join(os.path.dirname(self.path), name) for name in _CONFIGS)
        found = (
            read_json(path, dict[str, msgspec.Raw], "Fetch it again.")
            for path in paths
            if tf.io.gfile.exists(path)
        )
        return {
            key: msgspec.json.decode(value)
            for config in found
            for key, value in config.items()
            if key.endswith(("_token", "_token_id")) and bytes(value) != b"null"
        }
