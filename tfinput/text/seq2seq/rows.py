"""Tokenises sources and targets, and cuts each inside its marks."""

from collections.abc import Iterator

import numpy as np

from tfinput.sources.tables.table import GoodRows
from tfinput.sources.tokens.writer import RowWriter, Sequences
from tfinput.text.seq2seq.config import Seq2SeqConfig
from tfinput.text.statistics import Statistics
from tfinput.text.tokenizers.special_tokens import DoubtfulRows, encode_between
from tfinput.text.tokenizers.tokenizer import Template, Tokenizer


def target_template(tokenizer: Tokenizer) -> Template:
    """A decoder learns to stop only from an end mark, so a target has one even if the tokenizer adds none."""
    before, after = tokenizer.single.marks
    if after or tokenizer.end_id is None:
        return tokenizer.single
    return tokenizer.single._replace(marks=[before, [tokenizer.end_id]])


def write_rows(
    writer: RowWriter, table: Iterator[GoodRows], tokenizer: Tokenizer, config: Seq2SeqConfig
) -> None:
    """Writes the sequence `source` with its `source_ids`, and likewise `target` if the table has that column."""
    sides = {
        "source": (tokenizer.single, config.max_len, config.source_prefix),
        "target": (target_template(tokenizer), config.target_limit, ""),
    }
    statistics, doubtful = {side: Statistics() for side in sides}, DoubtfulRows(tokenizer)
    for rows in table:
        sequences, in_doubt = {}, np.zeros(len(rows.lines), bool)
        for side, texts in rows.values.items():
            template, limit, prefix = sides[side]
            text, own_doubt = encode_between(tokenizer, [prefix + each for each in texts], *template.marks)
            in_doubt |= own_doubt
            statistics[side].count_lengths(text.lengths + template.size)
            statistics[side].count_unknown(text.values, tokenizer.unknown_id)
            ids = template.ids(text.cut_to(np.minimum(text.lengths, limit - template.size)))
            field = f"{side}_ids"
            sequences[side] = Sequences(
                ids.lengths, {field: ids.values.astype(tokenizer.stored_dtype)}, {field: tokenizer.pad_id}
            )
        doubtful.add(rows, in_doubt)
        writer.add_rows(rows.path, sequences)
    statistics["source"].special = doubtful.total()
    writer.contents.facts.update(statistics)
