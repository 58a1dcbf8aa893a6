"""Reads a BERT vocabulary file."""

import tensorflow as tf

from tfinput.errors import DataError, escaped
from tfinput.sources.files import open_binary

_NEEDED = ("[PAD]", "[UNK]", "[CLS]", "[SEP]")


def read_vocabulary(path: str) -> dict[str, int]:
    """Returns each token's id: its line's number from 0, or the number after a tab, as in ERNIE's files."""
    try:
        with open_binary(path) as file:
            text = file.read().decode("utf-8-sig")
    except (OSError, tf.errors.OpError) as error:
        raise DataError(f"Cannot read the vocabulary {path}: {error}. Check vocab_path.") from None
    except UnicodeDecodeError as error:
        bad_line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}: line {bad_line} is not UTF-8. Save the vocabulary as UTF-8.") from None
    ids = {}
    # Not splitlines: the Chinese vocabulary holds U+2028, and every id after it would shift.
    for number, line in enumerate(text.split("\n")):
        token, _, given = line.strip(" \t\r").partition("\t")
        if given and not given.isdecimal():
            raise DataError(
                f"{path}: line {number + 1} is {escaped(line[:40])!r}. "
                "A line should hold a token, or a token, a tab and its id."
            )
        if token:
            ids[token] = int(given or number)
    if missing := [token for token in _NEEDED if token not in ids]:
        raise DataError(
            f"{path} lacks {', '.join(missing)}. vocab_path should name a BERT vocab.txt, a token a line."
        )
    return ids


def is_uncased(vocabulary: dict[str, int]) -> bool:
    """Whether no word has a capital. Markers such as [CLS] and <S> are not words."""
    return not any(token[0].isupper() for token in vocabulary if token.isascii())
