"""BERT's tokenising and packing in plain Python, one character at a time, to check tfinput against."""

import string
import unicodedata

from tests.text.samples import SPECIALS

CJK = [
    (0x4E00, 0x9FFF),
    (0x3400, 0x4DBF),
    (0x20000, 0x2A6DF),
    (0x2A700, 0x2CEAF),
    (0xF900, 0xFAFF),
    (0x2F800, 0x2FA1F),
]


def ids_of(text, vocabulary, lower_case=True, keep_special_tokens=True):
    ids = []
    for chunk in "".join(map(_cleaned, text)).split():
        if keep_special_tokens and chunk in SPECIALS:
            ids.append(vocabulary[chunk])
            continue
        if lower_case:
            decomposed = unicodedata.normalize("NFD", chunk.lower())
            chunk = "".join(char for char in decomposed if unicodedata.category(char) != "Mn")
        for word in "".join(f" {char} " if _is_punctuation(char) else char for char in chunk).split():
            ids += _pieces(word, vocabulary)
    return ids


def _cleaned(char):
    if char == "\ufffd" or (unicodedata.category(char)[0] == "C" and char not in "\t\n\r"):
        return ""
    return f" {char} " if any(low <= ord(char) <= high for low, high in CJK) else char


def _is_punctuation(char):
    return char in string.punctuation or unicodedata.category(char)[0] == "P"


def _pieces(word, vocabulary):
    ids, prefix, rest = [], "", word
    while rest:
        size = next((size for size in range(len(rest), 0, -1) if prefix + rest[:size] in vocabulary), 0)
        if not size or len(word) > 100:
            return [vocabulary["[UNK]"]]
        ids.append(vocabulary[prefix + rest[:size]])
        prefix, rest = "##", rest[size:]
    return ids


def packed(text_a, text_b, vocabulary, max_len):
    """Returns a row's token ids and segment ids."""
    a, b = ids_of(text_a, vocabulary), ids_of(text_b, vocabulary)
    marks = 3 if b else 2
    while len(a) + len(b) + marks > max_len:
        (a if len(a) > len(b) else b).pop()
    first = [vocabulary["[CLS]"], *a, vocabulary["[SEP]"]]
    second = [*b, vocabulary["[SEP]"]] if b else []
    return first + second, [0] * len(first) + [1] * len(second)
