"""Draws the anchors that a region-proposal network trains on, uniformly and without replacement."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput import randomness
from tfinput.detection.targets.anchors import Anchors
from tfinput.detection.targets.matching import Boxes, Matcher, iou
from tfinput.xla import fusion_barrier, kept_in_loop

_MAX_TRIED_PER_ROUND = 8192


class Drawn(NamedTuple):
    """The numbers of the anchors in [B, n] slots, and which slots are filled. Those come first."""

    number: tf.Tensor
    filled: tf.Tensor


def draw_positives(
    number: tf.Tensor, positive: tf.Tensor, quota: int, room: int, seed: tf.Tensor
) -> tuple[Drawn, tf.Tensor]:
    """Fills up to `quota` of `room` slots from the [B, C] candidates that are `positive`, and gives their places."""
    rank = randomness.bits(number, randomness.keys(seed, randomness.POSITIVES))
    most = min(quota, room, number.shape[1])
    ranks, places = tf.math.top_k(tf.where(positive, tf.cast(rank, tf.float32), -1.0), most)
    spare = [[0, 0], [0, room - most]]
    places = tf.pad(places, spare)
    return Drawn(tf.gather(number, places, batch_dims=1), tf.pad(ranks >= 0, spare)), places


def add_negatives(
    positives: Drawn, matcher: Matcher, corners: tf.Tensor, matches: tf.Tensor, seed: tf.Tensor
) -> Drawn:
    """Fills the other slots with negative anchors, or with all of those if there are fewer.

    It goes through the anchors in a random order until it has enough, which one round nearly always gives.
    `corners` are the [B, N + K, 4] boxes, and `matches` [B, anchors] is above 0 at the positives.
    """
    grid, room = matcher.grid, positives.number.shape[1]
    width = max((grid.count - 1).bit_length(), 2)
    tried = min(int(room * 1.5 * 2**width / grid.count) + 32, _MAX_TRIED_PER_ROUND)
    box = np.arange(corners.shape[1], dtype=np.int32)[:, None]
    earliest = np.arange(room + tried, 0, -1, dtype=np.float32)

    def one_round(first: tf.Tensor, drawn: Drawn) -> tuple[tf.Tensor, Drawn]:
        own_corners, own_seed = kept_in_loop(first, (corners, seed))
        turn = first + tf.range(tried)[None]
        number = fusion_barrier(
            randomness.permuted(turn, randomness.keys(own_seed, randomness.NEGATIVES), width)
        )
        anchors = grid.numbered(tf.minimum(number, grid.count - 1))
        ious = iou(
            Boxes.of(tf.expand_dims(own_corners, 2)),
            Anchors(*(tf.expand_dims(field, 1) for field in anchors)),
        )
        negative = (turn < 2**width) & (number < grid.count)
        negative &= ~tf.reduce_any(matcher.forbids_negative(ious, box), axis=1)
        negative &= tf.equal(tf.gather(matches, anchors.number, batch_dims=1), 0)
        # It keeps the first in order. A running count would do that too, but takes long to compile.
        usable = tf.concat([drawn.filled, negative], axis=1)
        ranks, places = tf.math.top_k(tf.where(usable, earliest, 0.0), room)
        kept, filled = tf.gather(tf.concat([drawn.number, number], axis=1), places, batch_dims=1), ranks > 0
        return first + tried, Drawn(tf.where(filled, kept, 0), filled)

    def needs_more(first: tf.Tensor, drawn: Drawn) -> tf.Tensor:
        return (first < 2**width) & ~tf.reduce_all(drawn.filled[:, -1])

    return tf.while_loop(needs_more, one_round, (0, positives))[1]
