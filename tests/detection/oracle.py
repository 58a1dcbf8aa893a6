"""Slow and plain NumPy answers, written from the docs."""

import itertools

import numpy as np


def anchors(recipe):
    step = 2**recipe.max_level
    height, width = (int(np.ceil(side / step)) * step for side in recipe.image_size)
    found = []
    for level in range(recipe.min_level, recipe.max_level + 1):
        stride = 2**level
        centres = np.array(
            list(itertools.product(*(np.arange(stride / 2, side, stride) for side in (height, width))))
        )
        sides = [
            recipe.anchor_scale * stride * 2 ** (i / recipe.num_scales) for i in range(recipe.num_scales)
        ]
        halves = np.array([(side * y / 2, side * x / 2) for side in sides for x, y in recipe.aspect_ratios])
        found.append(
            np.concatenate([centres[:, None] - halves, centres[:, None] + halves], axis=-1).reshape(-1, 4)
        )
    return np.concatenate(found)


def ious(boxes, anchors):
    boxes = np.asarray(boxes, np.float64).reshape(-1, 1, 4)
    sides = np.minimum(boxes[..., 2:], anchors[:, 2:]) - np.maximum(boxes[..., :2], anchors[:, :2])
    shared = np.maximum(sides, 0).prod(axis=-1)
    areas = [(each[..., 2:] - each[..., :2]).prod(axis=-1) for each in (boxes, anchors)]
    return shared / (areas[0] + areas[1] - shared)


def match(ious, positive, negative):
    """Returns each anchor's box, -1 for background and -2 for ignored."""
    if not len(ious):
        return np.full(ious.shape[1], -1)
    best = ious.max(axis=0)
    matched = np.where(
        best >= positive, (ious >= best - 1e-9).argmax(axis=0), np.where(best < negative, -1, -2)
    )
    for box in reversed(range(len(ious))):
        if ious[box].max() > 0:
            matched[(ious[box] >= ious[box].max() * (1 - 1e-9)).argmax()] = box
    return matched


def near_ties(ious, positive, negative, apart=0.0):
    """Marks the anchors whose match hangs on two IoUs that differ by under 1e-5, but by `apart` or more."""
    ordered = np.sort(np.concatenate([ious, np.zeros((2, ious.shape[1]))]), axis=0)
    best, gap = ordered[-1], ordered[-1] - ordered[-2]
    behind = ious.max(axis=1, keepdims=True) - ious
    contenders = (behind < 1e-5) & (ious > 0)
    contested = (contenders.sum(axis=1) > 1) & (contenders & (behind >= apart)).any(axis=1)
    return (
        (np.abs(best - positive) < 1e-5)
        | (np.abs(best - negative) < 1e-5)
        | ((best >= positive) & (gap < 1e-5) & (gap >= apart))
        | contenders[contested].any(axis=0)
    )


def deltas(boxes, anchors):
    centres = [(each[:, :2] + each[:, 2:]) / 2 for each in (boxes, anchors)]
    sizes = [each[:, 2:] - each[:, :2] for each in (boxes, anchors)]
    return np.concatenate([(centres[0] - centres[1]) / sizes[1], np.log(sizes[0] / sizes[1])], axis=1)


def flat(labels, name, depth=None):
    """Joins one example's per-level targets in anchor order."""
    levels = sorted(int(key.rsplit("_", 1)[1]) for key in labels if key.startswith(f"{name}_"))
    joined = np.concatenate([np.ravel(labels[f"{name}_{level}"]) for level in levels])
    return joined if depth is None else joined.reshape(-1, depth)
