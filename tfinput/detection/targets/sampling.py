"""Draws the anchors that a region-proposal network trains on, uniformly and without replacement."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.detection import randomness
from tfinput.detection.targets.anchors import Anchors
from tfinput.detection.targets.matching import Boxes, Matcher, iou
from tfinput.detection.xla import dimensions, scatter

_MAX_TRIED_A_ROUND = 8192


class Drawn(NamedTuple):
    """[B, n] slots, of which the first `count` [B] are filled."""

    slots: tf.Tensor
    count: tf.Tensor


def draw_positives(number: tf.Tensor, positive: tf.Tensor, quota: int, seed: tf.Tensor) -> Drawn:
    """Returns up to `quota` places in the [B, C] candidates where `positive` holds."""
    rank = randomness.bits(number, randomness.keys(seed, randomness.POSITIVES))
    ranks, places = tf.math.top_k(
        tf.where(positive, tf.cast(rank, tf.float32), -1.0), min(quota, number.shape[1])
    )
    return Drawn(places, tf.reduce_sum(tf.cast(ranks >= 0, tf.int32), axis=1))


def draw_negatives(
    matcher: Matcher, boxes: Boxes, matches: tf.Tensor, wanted: tf.Tensor, room: int, seed: tf.Tensor
) -> Drawn:
    """Returns the numbers of `wanted` [B] negative anchors, or of all if there are fewer, in `room` slots.

    It goes through the anchors in a random order until it has enough, which one round nearly always gives.
    `matches` [B, anchors] is above 0 at the positives.
    """
    grid, batch = matcher.grid, dimensions(wanted)[0]
    width = max((grid.count - 1).bit_length(), 2)
    tried = min(int(room * 1.5 * 2**width / grid.count) + 32, _MAX_TRIED_A_ROUND)
    key = randomness.keys(seed, randomness.NEGATIVES)
    against = boxes.indexed(np.s_[:, :, None])
    box = tf.range(boxes.y.shape[1])[:, None]

    def shuffled(first: tf.Tensor) -> tuple[tf.Tensor, Anchors]:
        turn = first + tf.range(tried)[None]
        number = randomness.permuted(turn, key, width)
        return (turn < 2**width) & (number < grid.count), grid.numbered(tf.minimum(number, grid.count - 1))

    def one_round(first: tf.Tensor, drawn: Drawn) -> tuple[tf.Tensor, Drawn]:
        exists, anchors = shuffled(first)
        ious = iou(against, Anchors(*(field[:, None] for field in anchors)))
        negative = exists & ~tf.reduce_any(matcher.forbids_negative(ious, box), axis=1)
        negative &= tf.equal(tf.gather(matches, anchors.number, batch_dims=1), 0)
        slot = drawn.count[:, None] + tf.cumsum(tf.cast(negative, tf.int32), axis=1, exclusive=True)
        taken = negative & (slot < wanted[:, None])
        slots = scatter(drawn.slots, slot, anchors.number, taken)
        return first + tried, Drawn(slots, drawn.count + tf.reduce_sum(tf.cast(taken, tf.int32), axis=1))

    def needs_more(first: tf.Tensor, drawn: Drawn) -> tf.Tensor:
        return (first < 2**width) & tf.reduce_any(drawn.count < wanted)

    none = Drawn(tf.zeros([batch, room], tf.int32), tf.zeros([batch], tf.int32))
    return tf.while_loop(needs_more, one_round, (0, none))[1]
