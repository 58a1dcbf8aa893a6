"""Boxes and masks under a placement, and each fast kernel against the general one."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.detection.records import png
from tests.detection.shapes import extent
from tfinput.detection.objects.fitting import fit_boxes
from tfinput.detection.objects.labels import Labeller
from tfinput.detection.objects.mask_taps import blend_taps, pick_taps
from tfinput.detection.objects.objects import Objects
from tfinput.detection.objects.options import ObjectOptions
from tfinput.detection.objects.patches import cut_to_patches
from tfinput.detection.objects.placed import Placed
from tfinput.detection.objects.rasters import box_crops
from tfinput.image.augment import Fit
from tfinput.image.canvas import Canvas
from tfinput.image.composer import Composer
from tfinput.image.geometry import Placement
from tfinput.image.options import AugmentationOptions, Frame
from tfinput.image.sample import LazyImage

SIDES = st.integers(8, 300)
blend = tf.function(blend_taps, jit_compile=True, autograph=False)


def objects_of(boxes, masks=None):
    count = len(boxes)
    return Objects(
        boxes=tf.constant(boxes, tf.float32),
        labels=tf.range(count, dtype=tf.int64),
        crowds=tf.zeros(count, tf.bool),
        areas=-tf.ones(count),
        masks=tf.constant([""] * count if masks is None else [png(mask) for mask in masks]),
        mask_origins=-tf.ones([count, 2], tf.int64),
    )


def placement_of(source_size, scaled_size, corner, flip, view):
    source_size, scaled_size, corner, view = (
        tf.constant(each, tf.float32) for each in (source_size, scaled_size, corner, view)
    )
    return Placement(source_size, scaled_size, corner, tf.constant(flip), view)


def composed(size, objects, seed, **keys):
    frame = Frame(image_size=(64, 96))
    composer = Composer(Fit(frame, AugmentationOptions(**keys)), Canvas.for_any_image(frame))
    image = LazyImage.of_pixels(tf.zeros([*size, 3], tf.uint8), tf.constant(1))
    return composer.alone(image, objects, tf.constant([seed, 0], tf.int64))


@given(st.tuples(SIDES, SIDES), st.integers(0, 10**6))
def test_boxes_follow_the_pending_flip_scale_and_crop(size, seed):
    corners = np.sort(np.random.default_rng(seed).uniform(0, 1, (8, 2, 2)), axis=1)
    objects = objects_of(corners.reshape(-1, 4))
    composition = composed(size, objects, seed, scale_range=(0.3, 3), vertical_flip_probability=0.5)

    _, flip, _, scaled, offset, view = map(np.asarray, composition.own.geometry)
    assert (view == np.minimum(scaled, [64, 96])).all() and (offset + view <= scaled).all()
    expected = np.clip(np.sort(np.where(flip, 1 - corners, corners), axis=1) * scaled - offset, 0, view)
    shown = (expected[:, 1] > expected[:, 0]).all(axis=1)
    _, labels = Labeller(ObjectOptions(), Frame(), 8, 0, 8).targets(composition)
    assert labels["gt_classes"][:, 0].numpy().tolist() == np.flatnonzero(shown).tolist()
    np.testing.assert_allclose(labels["boxes"], expected[shown].reshape(-1, 4), atol=1e-3)


def test_turning_one_choice_off_moves_no_other():
    objects = objects_of([[0, 0, 1, 1]])
    with_colour = composed((50, 70), objects, 3, scale_range=(1, 3), brightness=0.5, noise_probability=1)
    without = composed((50, 70), objects, 3, scale_range=(1, 3))
    assert with_colour.features["colour"][0] != 1 and "colour" not in without.features
    tf.nest.map_structure(np.testing.assert_array_equal, with_colour.own.geometry, without.own.geometry)


@tf.function(autograph=False, reduce_retracing=True)
def fitted_by_both_kernels(objects, *fields):
    placement = Placement(*fields)
    objects = cut_to_patches(objects, tf.cast(placement.source_size, tf.int32))
    found = []
    for each in (placement, placement._replace(warp=tf.eye(2))):
        placed = Placed.of(objects, each, None)
        placed = fit_boxes(placed.where(placed.visibility > 0))
        found.append(placed.where(placed.visibility > 0).objects[:2])
    return found


@given(zoom=st.integers(1, 3), seed=st.integers(0, 999))
def test_a_cut_box_is_the_extent_of_what_is_left_of_its_mask(zoom, seed):
    rng, size = np.random.default_rng(seed), np.array([20, 30])
    masks = (rng.random((6, *size)) < 0.006).astype(np.uint8)
    masks[np.arange(6), rng.integers(0, 20, 6), rng.integers(0, 30, 6)] = 255
    flip, view = rng.random(2) < 0.5, rng.integers(8, size * zoom)
    offset = rng.integers(0, size * zoom - view + 1)
    shown = np.flip(masks, tuple(1 + np.flatnonzero(flip))).repeat(zoom, 1).repeat(zoom, 2)
    shown = shown[:, offset[0] : offset[0] + view[0], offset[1] : offset[1] + view[1]]
    left = np.flatnonzero(shown.any(axis=(1, 2)))

    objects = objects_of([extent(mask) / np.tile(size, 2) for mask in masks], masks)
    for boxes, labels in fitted_by_both_kernels(
        objects, *placement_of(size, size * zoom, -offset, flip, view)[:5]
    ):
        assert labels.numpy().tolist() == left.tolist()
        np.testing.assert_allclose(boxes, np.reshape([extent(shown[n]) for n in left], (-1, 4)), atol=1e-3)


@tf.function(autograph=False, reduce_retracing=True)
def crops_by_both_kernels(objects, flip, image_size, size, as_patches):
    if as_patches:
        objects = cut_to_patches(objects, image_size)
    ones = tf.ones([2])
    placement = Placement(tf.cast(image_size, tf.float32), ones, 0 * ones, flip, ones)
    placed = Placed(objects, placement, objects.areas)
    taps = pick_taps(placed, size)
    return blend(taps["mask_bits"][None], taps["mask_fractions"][None])[0], box_crops(placed, size)


@pytest.mark.parametrize("as_patches", [False, True])
@given(shape=st.tuples(SIDES, SIDES), size=st.sampled_from([2, 14, 112]), seed=st.integers(0, 999))
def test_a_mask_that_finish_blends_equals_crop_and_resize_to_the_bit(shape, size, seed, as_patches):
    rng = np.random.default_rng(seed)
    masks, flip = (rng.random((4, *shape)) < 0.5).astype(np.uint8), rng.random(2) < 0.5
    masks[1, : shape[0] // 2], masks[2, :, shape[1] // 3 :], masks[3] = 0, 0, 0
    windows = np.sort(rng.uniform(-0.2, 1, (4, 2, 2)).clip(0, 0.999), axis=1).reshape(4, 4).astype(np.float32)
    objects = objects_of(windows, masks * np.uint8([1, 255, 1, 1])[:, None, None])
    fast, general = crops_by_both_kernels(objects, tf.constant(flip), tf.constant(shape), size, as_patches)

    flipped = 255 * np.flip(masks, tuple(1 + np.flatnonzero(flip)))[..., None]
    expected = np.floor(tf.image.crop_and_resize(flipped, windows, range(4), [size, size])[..., 0] + 0.5)
    np.testing.assert_array_equal(fast, np.pad(expected, [(0, 0), (2, 2), (2, 2)]))
    np.testing.assert_allclose(general, expected, atol=1)
