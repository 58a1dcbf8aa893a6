"""Anchor targets against a brute-force matcher."""

import re

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.detection import oracle
from tfinput import randomness
from tfinput.detection.config import DetectionOptions
from tfinput.detection.targets.labels import proposal_targets, single_stage_targets
from tfinput.detection.targets.matching import Matcher

BATCH, KEPT, CUT = 6, 12, 3
SMALL = DetectionOptions(image_size=(96, 128), max_level=4, anchor_scale=4, max_num_instances=KEPT)


def random_options(seed, **keys):
    rng = np.random.default_rng(seed)
    min_level, positive = int(rng.integers(2, 4)), float(rng.uniform(0.3, 0.8))
    return DetectionOptions(
        image_size=rng.integers(40, 200, 2).tolist(),
        min_level=min_level,
        max_level=min_level + int(rng.integers(0, 4)),
        num_scales=int(rng.integers(1, 4)),
        aspect_ratios=[(1, 1), (1.4, 0.7), (0.7, 1.4), *rng.uniform(0.4, 2, (seed % 2, 2)).tolist()],
        anchor_scale=float(rng.uniform(1.5, 8)),
        rpn_positive_overlap=positive,
        rpn_negative_overlap=positive * float(rng.uniform(0.3, 1)),
        max_num_instances=KEPT,
        **keys,
    )


def random_boxes(options, seed):
    """Returns padded boxes and their counts. Among them are none at all, twins, a point and cut ones."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, 1, (BATCH, KEPT + CUT, 2)) * options.image_size
    halves = np.exp(rng.uniform(0, 4.3, (BATCH, KEPT + CUT, 1)) + rng.uniform(-0.5, 0.5, centres.shape))
    boxes = np.clip(
        np.concatenate([centres - halves, centres + halves], axis=-1), 0, np.tile(options.image_size, 2)
    )
    boxes[1, 1], boxes[2, 0], boxes[3] = boxes[1, 0], 20, np.round(boxes[3] / 4) * 4
    counts = np.array([0, 5, 3, KEPT, KEPT + CUT, 1], np.int32)
    boxes[np.arange(KEPT + CUT) >= counts[:, None]] = -1
    return boxes.astype(np.float32), counts


def expected_matches(boxes, options):
    """Returns the oracle's match of each anchor, and where it is beyond doubt."""
    ious = oracle.ious(boxes, oracle.anchors(options))
    thresholds = options.rpn_positive_overlap, options.rpn_negative_overlap
    matched = oracle.match(ious[:KEPT], *thresholds)
    matched[(matched == -1) & (ious[KEPT:] > 0).any(axis=0)] = -2
    # Exact ties have one right answer. Only those that rounding could tip are in doubt.
    return matched, ~oracle.near_ties(ious, *thresholds, apart=1e-9)


def compiled(function, *arguments):
    *tensors, options = arguments
    matcher = Matcher(options.recipe.grid, KEPT)
    batch = tf.function(lambda *tensors: function(*tensors, matcher), jit_compile=True, autograph=False)(
        *tensors
    )
    return [{key: value.numpy()[row] for key, value in batch.items()} for row in range(len(tensors[0]))]


def seeds(count=BATCH):
    return np.random.default_rng(0).integers(-(2**31), 2**31, (count, 2)).astype(np.int32)


def check_deltas(labels, boxes, matched, sure, options):
    expected = np.zeros((len(matched), 4))
    expected[matched >= 0] = oracle.deltas(
        boxes[matched[matched >= 0]], oracle.anchors(options)[matched >= 0]
    )
    np.testing.assert_allclose(oracle.flat(labels, "box_targets", 4)[sure], expected[sure], atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_unsampled_targets_equal_brute_force(seed):
    options = random_options(seed, rpn_batch_size_per_im=10**6)
    boxes, counts = random_boxes(options, seed)
    for labels, padded, count in zip(
        compiled(proposal_targets, boxes, seeds(), options), boxes, counts, strict=True
    ):
        matched, sure = expected_matches(padded[:count], options)
        assert sure.mean() > 0.97
        scores = np.select([matched >= 0, matched == -1], [1, 0], -1)
        np.testing.assert_array_equal(oracle.flat(labels, "score_targets")[sure], scores[sure])
        check_deltas(labels, padded, matched, sure, options)


@pytest.mark.parametrize("seed", range(5, 7))
def test_single_stage_targets_equal_brute_force(seed):
    options = random_options(seed)
    boxes, counts = random_boxes(options, seed)
    classes = np.tile(np.arange(KEPT, dtype=np.int32) + 1, (BATCH, 1))
    batch = compiled(single_stage_targets, boxes, classes, options)
    for labels, padded, count in zip(batch, boxes, counts, strict=True):
        matched, sure = expected_matches(padded[:count], options)
        found = oracle.flat(labels, "class_targets")
        np.testing.assert_array_equal(found[sure], matched[sure] + 1)
        assert labels["num_positives"] == (found > 0).sum()
        check_deltas(labels, padded, matched, sure, options)


def test_anchors_are_drawn_uniformly_up_to_the_quotas():
    options = DetectionOptions(
        image_size=(32, 32),
        max_level=3,
        anchor_scale=2,
        max_num_instances=KEPT,
        rpn_positive_overlap=0.4,
        rpn_batch_size_per_im=20,
        rpn_fg_fraction=0.25,
    )
    boxes = np.full((600, KEPT, 4), -1, np.float32)
    boxes[:, :2] = [[2, 3, 13, 12], [15, 14, 30, 31]]
    matched, _ = expected_matches(boxes[0, :2], options)
    scores = np.array(
        [oracle.flat(row, "score_targets") for row in compiled(proposal_targets, boxes, seeds(600), options)]
    )
    for score, pool, quota in ((1, matched >= 0, 5), (0, matched == -1, 15)):
        assert pool.sum() > quota
        assert np.all((scores == score).sum(axis=1) == quota)
        draws, share = (scores == score).sum(axis=0), quota / pool.sum()
        assert not draws[~pool].any()
        assert 0.4 < np.mean((draws[pool] - 600 * share) ** 2) / (600 * share * (1 - share)) < 1.8


def test_sparse_targets_give_the_dense_loss():
    boxes, _ = random_boxes(SMALL, 0)
    dense = compiled(proposal_targets, boxes, seeds(), SMALL)
    sparse = compiled(proposal_targets, boxes, seeds(), SMALL.model_copy(update={"anchor_targets": "sparse"}))
    dense, sparse = (
        {key: np.stack([row[key] for row in rows]) for key in rows[0]} for rows in (dense, sparse)
    )
    rng = np.random.default_rng(0)
    logits, deltas = (
        {level: rng.normal(size=dense[f"{name}_{level}"].shape) for level in (2, 3, 4)}
        for name in ("score_targets", "box_targets")
    )

    def loss(logits, deltas, scores, targets):
        entropy = np.logaddexp(0, logits) - logits * scores
        return (
            entropy[scores >= 0].sum() + np.abs(deltas - targets).reshape(*scores.shape, 4)[scores == 1].sum()
        )

    indices = sparse["anchor_indices"]
    picked = (
        tfinput.gather_at_anchors(logits, indices).numpy(),
        tfinput.gather_at_anchors(deltas, indices, 4).numpy(),
    )
    assert loss(*picked, sparse["score_targets"], sparse["box_targets"]) == pytest.approx(
        sum(
            loss(logits[k], deltas[k], dense[f"score_targets_{k}"], dense[f"box_targets_{k}"]) for k in logits
        )
    )


@pytest.mark.parametrize("ratios", [[(1, 1)], [(1, 1), (2, 1), (1, 2)]])
def test_decode_boxes_undoes_the_deltas_in_either_layout(ratios):
    options = DetectionOptions(image_size=(16, 24), min_level=3, max_level=3, aspect_ratios=ratios)
    anchors = options.recipe.grid.boxes()[3]
    np.testing.assert_allclose(anchors.reshape(-1, 4), oracle.anchors(options))
    box = np.array([[3.0, 4.0, 50.0, 21.0]])
    deltas = oracle.deltas(box, anchors.reshape(-1, 4))
    for shape in ((2, 3, len(ratios), 4), (1, 2, 3, len(ratios), 4), (1, 2, 3, 4 * len(ratios))):
        decoded = tfinput.decode_boxes(deltas.reshape(shape), anchors).numpy()
        assert decoded.shape[-4:] == anchors.shape
        np.testing.assert_allclose(decoded, np.broadcast_to(box, decoded.shape), atol=1e-4)


@pytest.mark.parametrize("width", [2, 5, 12])
def test_permuted_is_a_permutation(width):
    permute = tf.function(
        lambda seed: randomness.permuted(tf.range(2**width)[None], randomness.keys(seed, 1), width),
        jit_compile=True,
    )
    assert np.all(np.sort(permute(seeds()), axis=1) == np.arange(2**width))


@pytest.mark.skipif(tf.__version__ < "2.22", reason="older versions need a GPU to make a program for one")
@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_op_determinism_would_turn_no_scatter_into_a_loop_on_a_gpu(form):
    """XLA's `IsScatterDeterministic` lets those pass that take a maximum or a minimum."""
    options = random_options(0, anchor_targets=form)
    matcher = Matcher(options.recipe.grid, KEPT)
    targets = tf.function(lambda *batch: proposal_targets(*batch, matcher), jit_compile=True, autograph=False)
    specs = tf.TensorSpec([BATCH, KEPT + CUT, 4]), tf.TensorSpec([BATCH, 2], tf.int32)
    program = targets.experimental_get_compiler_ir(*specs)(stage="hlo", platform_name="GPU")
    combiners = re.findall(r" scatter\(.*to_apply=([^\s,]+)", program)
    roots = {re.search(rf"(?ms)^{re.escape(name)} .*?ROOT \S+ = \S+ (\w+)", program)[1] for name in combiners}
    assert roots and roots <= {"maximum", "minimum"}
