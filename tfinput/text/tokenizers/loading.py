"""Makes the tokenizer that a config names."""

import functools
import warnings
from collections.abc import Collection, Mapping, Sequence

from tfinput.errors import ConfigError, escaped
from tfinput.text.config import TokenOptions
from tfinput.text.tokenizers.hugging_face import HuggingFaceFile
from tfinput.text.tokenizers.tokenizer import Template, Tokenizer
from tfinput.text.tokenizers.wordpiece import SPECIAL_TOKENS, WordPiece, is_uncased


def load_tokenizer(options: TokenOptions) -> Tokenizer:
    return _from_vocabulary(options.vocab_path, options) if options.vocab_path else _from_file(options)


def _from_file(options: TokenOptions) -> Tokenizer:
    file = HuggingFaceFile(options.tokenizer)
    if options.do_lower_case:
        warnings.warn(
            f"do_lower_case is ignored, because {file.path} sets the casing. Remove it.", stacklevel=1
        )
    single, pair, vocabulary = file.template(1), file.template(2), file.vocabulary
    end_id = _first(
        _stated(options, "end_token", vocabulary),
        file.id_of("eos"),
        file.id_of("sep"),
        *single.marks[-1][-1:],
    )
    mask_id = _first(_stated(options, "mask_token", vocabulary), file.id_of("mask"))
    pad_id = _first(_stated(options, "pad_token", vocabulary), file.id_of("pad"), end_id)
    if pad_id is None:
        raise ConfigError(
            f"No config beside {file.path} names a token to end or pad with. Set end_token or pad_token. "
            + special_tokens_hint(list(file.special))
        )
    named = {end_id, mask_id, pad_id, file.id_of("unk"), *(id_ for marks in pair.marks for id_ in marks)}
    starts, ends = {file.id_of("bos"), *single.marks[0]}, {end_id, file.id_of("eos"), *single.marks[-1]}
    reserved = file.special | _among(file.added, named | starts | ends)
    as_text = functools.cache(lambda: file.without(reserved))
    return Tokenizer(
        digest=file.digest,
        vocabulary=vocabulary,
        encode=file.encode,
        encode_as_text=lambda texts: as_text().encode(texts),
        keep_special_tokens=options.keep_special_tokens,
        reserved=reserved,
        start_marks=_among(reserved, starts),
        end_marks=_among(reserved, ends),
        single=single,
        pair=pair,
        special_ids=frozenset({*file.special.values(), *(id_ for id_ in named if id_ is not None)}),
        # GPT-2's kind calls its end token unknown, though it has a token for every byte.
        unknown_id=None if file.id_of("unk") == file.id_of("eos") else file.id_of("unk"),
        end_id=end_id,
        mask_id=mask_id,
        pad_id=pad_id,
    )


def _from_vocabulary(path: str, options: TokenOptions) -> Tokenizer:
    lower_case = options.do_lower_case
    file = WordPiece(path, lower_case=lower_case, keep_special_tokens=True)
    vocabulary = file.vocabulary
    _check_casing(path, options, uncased=is_uncased(vocabulary))
    first, last = vocabulary["[CLS]"], vocabulary["[SEP]"]
    end_id = _first(_stated(options, "end_token", vocabulary), last)
    mask_id = _first(_stated(options, "mask_token", vocabulary), vocabulary.get("[MASK]"))
    pad_id = vocabulary["[PAD]"] if options.pad_token is None else _id_of(options, "pad_token", vocabulary)
    named = {end_id, mask_id, pad_id, *map(vocabulary.get, SPECIAL_TOKENS)}
    reserved = {token: vocabulary[token] for token in SPECIAL_TOKENS if token in vocabulary}
    as_text = functools.cache(lambda: WordPiece(path, lower_case=lower_case, keep_special_tokens=False))
    keep = options.keep_special_tokens
    return Tokenizer(
        digest=file.digest,
        vocabulary=vocabulary,
        encode=file.encode,
        encode_as_text=lambda texts: as_text().encode(texts),
        keep_special_tokens=keep is not False if options.AS_PALM else keep,
        reserved=reserved,
        start_marks={} if options.AS_PALM else {"[CLS]": first},
        end_marks={} if options.AS_PALM else _among(reserved, {last, end_id}),
        single=Template([[first], [last]], [[0], [0]], [0]),
        pair=Template([[first], [last], [last]], [[0], [0], [1]], [0, 1]),
        special_ids=frozenset(id_ for id_ in named if id_ is not None),
        unknown_id=vocabulary["[UNK]"],
        end_id=end_id,
        mask_id=mask_id,
        pad_id=pad_id,
    )


def _check_casing(path: str, options: TokenOptions, *, uncased: bool) -> None:
    if options.do_lower_case and not uncased:
        # Some checkpoints were trained so, and no word is lost.
        warnings.warn(
            f"{path} has words with capitals, which text never uses under do_lower_case: true.", stacklevel=1
        )
    elif options.do_lower_case is False and uncased:
        problem = f"{path} has no capitals, so do_lower_case: false makes [UNK] of any word with one. Remove the key."
        if not options.AS_PALM:
            raise ConfigError(problem)
        warnings.warn(problem, stacklevel=1)


def _among(tokens: Mapping[str, int], ids: Collection[int | None]) -> dict[str, int]:
    return {token: id_ for token, id_ in tokens.items() if id_ in ids}


def special_tokens_hint(special: Sequence[str]) -> str:
    return f"The special tokens include {escaped(', '.join(special[:8]))}." if special else ""


def _stated(options: TokenOptions, key: str, vocabulary: Mapping[str, int]) -> int | None:
    return None if getattr(options, key) is None else _id_of(options, key, vocabulary)


def _id_of(options: TokenOptions, key: str, vocabulary: Mapping[str, int]) -> int:
    token = getattr(options, key)
    if token not in vocabulary:
        raise ConfigError(
            f"{key} is {token!r}, which {options.vocab_path or options.tokenizer} lacks. "
            "Spell it as the vocabulary does."
        )
    return vocabulary[token]


def _first(*ids: int | None) -> int | None:
    return next((id_ for id_ in ids if id_ is not None), None)
