"""Makes the inputs and targets of n rows, inside the graph. Ids are int32 [n, L], and so are roles."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.text.language_model.documents import NO_TARGET, SCORED
from tfinput.text.tokenizers.tokenizer import Tokenizer

# Of the tokens that are chosen, BERT's shares become the mask token and a random one. The rest stay.
_MASKED, _RANDOM = 0.8, 0.1
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15


class Prediction(NamedTuple):
    """`scored` is bool [n, L]. Where nothing is predicted, a target is the pad token."""

    inputs: tf.Tensor
    targets: tf.Tensor
    scored: tf.Tensor


def next_tokens(ids: tf.Tensor, roles: tf.Tensor, following_id: tf.Tensor, pad_id: int) -> Prediction:
    """`following_id`, [n], is the token after each row's last."""
    shifted = tf.concat([ids[:, 1:], following_id[:, None]], axis=1)
    return Prediction(ids, tf.where(tf.equal(roles, NO_TARGET), pad_id, shifted), tf.equal(roles, SCORED))


def hidden_tokens(
    ids: tf.Tensor, roles: tf.Tensor, seeds: tf.Tensor, tokenizer: Tokenizer, rate: float, most: int | None
) -> Prediction:
    """Chooses each token that may be hidden with the chance `rate`, and at `most` so many. `seeds` is int64 [n, 2]."""
    halves = tf.bitwise.bitwise_and(tf.bitcast(_random_bits(seeds, ids.shape[1]), tf.int32), tf.int32.max)
    draw, pick = tf.unstack(halves, 2, axis=2)

    def below(share: float) -> tf.Tensor:
        return draw <= round(share * rate * tf.int32.max)

    ordinary = np.setdiff1d(np.fromiter(tokenizer.vocabulary.values(), np.int32), list(tokenizer.special_ids))
    chosen = below(1) & tf.equal(roles, SCORED)
    if most:
        # Those that stay are chosen by other bits than the ones that decide what becomes of them.
        order = tf.where(chosen, pick, -1)
        chosen &= (
            order
            > tf.math.top_k(tf.pad(order, [[0, 0], [0, 1]], constant_values=-1), most + 1).values[:, -1:]
        )
    replaced = tf.where(below(_MASKED), tokenizer.mask_id, tf.gather(ordinary, pick % len(ordinary)))
    inputs = tf.where(chosen & below(_MASKED + _RANDOM), replaced, ids)
    return Prediction(inputs, tf.where(chosen, ids, tokenizer.pad_id), chosen)


def positions_of(chosen: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the first `count` places at which bool [n, L] is true, padded with 0, and which of those are real."""
    from_the_end = tf.cast(chosen, tf.int32) * tf.range(chosen.shape[1], 0, -1)
    found, places = tf.math.top_k(from_the_end, count)
    return tf.where(found > 0, places, 0), found > 0


def _random_bits(seeds: tf.Tensor, count: int) -> tf.Tensor:
    """Returns uint64 [n, count], by SplitMix64.

    TensorFlow's stateless ops take one seed a call, and a row's draws must not depend on the rows beside it.
    """
    key, position = tf.unstack(tf.bitcast(seeds, tf.uint64), 2, axis=1)
    state = _mixed(tf.bitwise.bitwise_xor(_mixed(key), position))
    steps = tf.cast(tf.range(1, count + 1, dtype=tf.int64), tf.uint64) * tf.constant(_GOLDEN_GAMMA, tf.uint64)
    return _mixed(state[:, None] + steps)


def _mixed(bits: tf.Tensor) -> tf.Tensor:
    def folded(bits: tf.Tensor, shift: int) -> tf.Tensor:
        return tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, tf.constant(shift, tf.uint64)))

    bits = folded(bits, 30) * tf.constant(0xBF58476D1CE4E5B9, tf.uint64)
    return folded(folded(bits, 27) * tf.constant(0x94D049BB133111EB, tf.uint64), 31)
