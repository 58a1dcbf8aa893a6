"""Anchor targets in their three forms: dense, sparse and single-stage."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfinput.detection.targets.anchors import Grid
from tfinput.detection.targets.boxes import centres_and_sizes, encode_boxes
from tfinput.detection.targets.matching import IGNORED, NEGATIVE, Boxes, Matcher
from tfinput.detection.targets.sampling import add_negatives, draw_positives
from tfinput.tensors import Tensors
from tfinput.xla import NOWHERE, dimensions, fusion_barrier, scatter_max, unstacked


def proposal_targets(corners: tf.Tensor, seed: tf.Tensor, matcher: Matcher) -> Tensors:
    """Returns the dense or sparse targets of [B, N + K, 4] boxes in pixels, which are padded with -1."""
    grid, boxes, batch = matcher.grid, Boxes.of(corners), dimensions(corners)[0]
    number, match = (
        tf.concat(pair, axis=1)
        for pair in zip(matcher.claims(boxes), matcher.near_matches(boxes), strict=True)
    )
    highest = scatter_max(tf.zeros([batch, grid.count], tf.int32), number, match, match > NEGATIVE)
    positive = (match > NEGATIVE) & tf.equal(match, tf.gather(highest, number, batch_dims=1))

    room = min(grid.options.rpn_batch_size_per_im, grid.count)
    quota = int(grid.options.rpn_fg_fraction * grid.options.rpn_batch_size_per_im)
    positives, place = draw_positives(number, positive, quota, room, seed)
    drawn, is_drawn = add_negatives(positives, matcher, corners, highest, seed)
    scores = tf.where(is_drawn, tf.cast(positives.filled, tf.int32), -1)

    def deltas_of(number: tf.Tensor, match: tf.Tensor) -> tf.Tensor:
        anchors = grid.numbered(number)
        return encode_boxes(
            tf.gather(corners, matcher.box_of(match), batch_dims=1), anchors.centres, anchors.sizes
        )

    if grid.options.anchor_targets == "sparse":
        deltas = tf.where(
            positives.filled[..., None], deltas_of(drawn, tf.gather(match, place, batch_dims=1)), 0.0
        )
        return {"anchor_indices": drawn, "score_targets": scores, "box_targets": deltas}

    targets: Tensors = {}
    for level, level_scores, level_deltas in zip(
        grid.levels,
        _on_levels(grid, drawn, scores, is_drawn, -1),
        _on_levels(grid, number, deltas_of(number, match), positive, 0.0),
        strict=True,
    ):
        targets |= {f"score_targets_{level}": level_scores, f"box_targets_{level}": level_deltas}
    return targets


def _on_levels(
    grid: Grid, number: tf.Tensor, values: tf.Tensor, keep: tf.Tensor, fill: float
) -> Iterator[tf.Tensor]:
    """Yields each level's [B, H, W, A * depth]: `values`, [B, n] or [B, n, depth], at the anchors [B, n] to `keep`.

    Those are distinct. Whole numbers must be above `fill`.
    """
    batch, _, *depth = dimensions(values)
    counts = np.diff(grid.firsts)
    within, sizes = number - grid.firsts[:-1, None, None], counts[:, None, None]
    places = tf.where(
        keep & (within >= 0) & (within < sizes), within + tf.range(batch)[:, None] * sizes, NOWHERE
    )
    places = fusion_barrier(tf.reshape(places, [len(counts), -1, 1]))
    values = tf.reshape(values, [-1, *depth])
    for index, own in enumerate(unstacked(places)):
        rows, columns, shapes = grid.level_shape(index)
        # Under op determinism a GPU writes a plain scatter one index at a time, but not a maximum or a minimum.
        written = tf.tensor_scatter_nd_max(tf.fill([batch * counts[index], *depth], fill), own, values)
        if values.dtype.is_floating:
            written = tf.tensor_scatter_nd_min(written, own, values)
        yield tf.reshape(written, [batch, rows, columns, shapes * math.prod(depth)])


def single_stage_targets(corners: tf.Tensor, classes: tf.Tensor, matcher: Matcher) -> Tensors:
    """Returns a class for every anchor, given [B, N + K, 4] boxes and [B, N] classes."""
    grid, boxes, batch = matcher.grid, Boxes.of(corners), dimensions(corners)[0]
    claimed, claim = matcher.claims(boxes)
    matches = scatter_max(matcher.all_matches(boxes), claimed, claim, claim > NEGATIVE)
    positive, box = matches > IGNORED, matcher.box_of(matches)
    anchor_classes = fusion_barrier(tf.where(positive, tf.gather(classes, box, batch_dims=1), -matches))

    # With the logarithms of the sizes in tables, `encode_boxes` is a difference and a product.
    centres, sizes = centres_and_sizes(corners)
    described = fusion_barrier(
        tf.reshape(tf.concat([centres, tf.math.log(tf.maximum(sizes, 1e-9))], 2), [-1, 4])
    )
    row = fusion_barrier(tf.where(positive, box + corners.shape[1] * tf.range(batch)[:, None], -1))
    anchor_centres, anchor_sizes = np.split(grid.table(), 2, axis=1)
    origins = np.concatenate([anchor_centres, np.log(anchor_sizes)], axis=1)
    gains = np.concatenate([1 / anchor_sizes, np.ones_like(anchor_sizes)], axis=1)

    targets = {"num_positives": tf.cast(tf.reduce_sum(tf.cast(positive, tf.int32), axis=1), tf.float32)}
    for index, level in enumerate(grid.levels):
        own, (rows, columns, shapes) = slice(*grid.firsts[index : index + 2]), grid.level_shape(index)
        deltas = (tf.gather(described, tf.maximum(row[:, own], 0)) - origins[own]) * gains[own]
        deltas = fusion_barrier(tf.where(row[:, own, None] >= 0, deltas, 0.0))
        targets[f"class_targets_{level}"] = tf.reshape(anchor_classes[:, own], [batch, rows, columns, shapes])
        targets[f"box_targets_{level}"] = tf.reshape(deltas, [batch, rows, columns, 4 * shapes])
    return targets


def gather_at_anchors(
    outputs: Mapping[int, tf.Tensor] | Sequence[tf.Tensor], anchor_indices: tf.Tensor, depth: int = 1
) -> tf.Tensor:
    """Picks a model's outputs at the anchors of sparse targets.

    Args:
        outputs: Each level's [B, H, W, A * depth], as a dict by level or as a list, finest first.
        anchor_indices: The label of that name, int32 [B, n].
        depth: The values for each anchor: 1 for scores and 4 for deltas.

    Returns:
        [B, n] for a depth of 1, and otherwise [B, n, depth].
    """
    levels = (
        [outputs[level] for level in sorted(outputs, key=int)] if isinstance(outputs, Mapping) else outputs
    )
    flat = tf.concat([tf.reshape(level, [tf.shape(level)[0], -1, depth]) for level in levels], axis=1)
    picked = tf.gather(flat, anchor_indices, batch_dims=1)
    return picked[..., 0] if depth == 1 else picked
