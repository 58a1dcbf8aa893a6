"""The compiled stage's pixels for composed examples: scenes, then copy-paste, mixup, colour, padding and noise."""

import math

import numpy as np
import tensorflow as tf

from tfinput.detection import randomness
from tfinput.detection.config import Recipe
from tfinput.detection.scenes import packed
from tfinput.detection.scenes.resampling import Scenes, resample
from tfinput.detection.transforms.colour import AVERAGED_NOISE, FRACTION_BITS, LUMA, fixed_point, shift_hue
from tfinput.detection.xla import dimensions, fusion_barrier
from tfinput.errors import ConfigError
from tfinput.tensors import Tensors

# What `Composer` adds to a compact batch for this module alone.
SCENE_KEYS = ("chunk_place", "scene_places", "tiles", "corners", "views", "unwarps", "cover", "mixup_weight")


def render_images(features: Tensors, recipe: Recipe) -> tf.Tensor:
    """Returns the [B, H, W, 3] images of a compact batch. Floats are normalised."""
    words, *others = _scenes(features, recipe)
    if recipe.pastes:
        words = tf.where(tf.reshape(features["cover"], dimensions(words)) > 0, others[0], words)
    if recipe.mixes_up:
        words = packed.blend(words, others[-1], features["mixup_weight"][:, None, None])
    if recipe.jitters_colour:
        words = _jitter_colour(words, features["colour"], recipe)
    return _unpacked(words, features, recipe)


def _scenes(features: Tensors, recipe: Recipe) -> list[tf.Tensor]:
    """Returns packed [B, H, W] for each example's own scene, and for each that it takes from a partner."""
    batch, carried, height, width, _ = dimensions(features["canvas"])
    chunk, (count, tile_count) = features["chunk_place"].shape[1], features["tiles"].shape[1:3]
    if isinstance(batch, int) and batch % chunk:
        raise ConfigError(
            f"This compact batch has {batch} rows, and each {chunk} of them draw on one another's pixels. Finish it "
            "before it is split, get each replica's own from input_fn.distribute, or set partner_group to divide "
            "a replica's batch."
        )
    canvases = tf.reshape(features["canvas"], [batch * carried, height, width, 3])
    sources = fusion_barrier(packed.pack(tf.unstack(canvases, axis=3)))
    # The rows of a chunk hold all of its group's canvases, in order.
    first_row = tf.range(batch) - tf.reduce_sum(features["chunk_place"] * tf.range(chunk), axis=1)

    def drawn(number: int) -> tf.Tensor:
        sides = math.isqrt(tile_count)
        tiles = tf.reshape(features["tiles"][:, number], [batch, sides, sides, 7])
        place, stored_size, scaled_size, flip = tf.split(tiles, [1, 2, 2, 2], axis=3)
        source = place[..., 0] + carried * first_row[:, None, None]
        corner, view = features["corners"][:, number], features["views"][:, number]
        unwarp = features["unwarps"][:, number] if recipe.warps else None
        return resample(
            sources, Scenes(source, stored_size, scaled_size, flip, corner, view, unwarp), recipe.padded_size
        )

    if carried > 1:
        return [drawn(number) for number in range(count)]
    # Every partner is in the batch, and has drawn its own.
    own = drawn(0) if count == 1 else fusion_barrier(drawn(0))
    return [
        own,
        *(tf.gather(own, first_row + features["scene_places"][:, number]) for number in range(1, count)),
    ]


def _jitter_colour(words: tf.Tensor, colour: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    """Shifts the hue, and scales about each pixel's grey, the mean grey, and black. Padding stays padding."""
    brightness, contrast, saturation, _, *hue = tf.unstack(colour[:, :, None, None], axis=1)
    if recipe.contrast:
        words = fusion_barrier(words)  # The mean takes a pass of its own.
    *channels, alpha = (packed.byte(words, place) for place in range(4))
    # In 256ths, from here on.
    channels = shift_hue(channels, *hue) if recipe.hue else [256 * channel for channel in channels]
    weights = np.round(LUMA * 2**FRACTION_BITS).astype(int).tolist()
    grey = tf.bitwise.right_shift(sum(map(tf.multiply, channels, weights)), FRACTION_BITS)
    gain = fixed_point(brightness * contrast * saturation)
    offset = grey * fixed_point(brightness * contrast * (1.0 - saturation))
    if recipe.contrast:
        mean = _total(grey) / tf.maximum(_total(alpha), 1.0)
        offset += alpha * fixed_point(brightness * (1.0 - contrast) * mean)
    bits = FRACTION_BITS + 8
    channels = [tf.bitwise.right_shift(each * gain + offset + 2 ** (bits - 1), bits) for each in channels]
    return packed.pack([*(tf.minimum(tf.maximum(each, 0), alpha) for each in channels), alpha])


def _total(values: tf.Tensor) -> tf.Tensor:
    """Sums int32 [B, H, W] to float32 [B, 1, 1]. Whole numbers do not depend on the order in which a device adds."""
    by_row = tf.cast(tf.reduce_sum(values, axis=2, keepdims=True), tf.int64)
    return tf.cast(tf.reduce_sum(by_row, axis=1, keepdims=True), tf.float32)


def _unpacked(words: tf.Tensor, features: Tensors, recipe: Recipe) -> tf.Tensor:
    """Returns [B, H, W, 3] of the recipe's dtype, on its padding and with its noise."""
    as_bytes, places = recipe.dtype == "uint8", np.arange(3, dtype=np.int32)
    if as_bytes and not recipe.adds_noise:
        if recipe.pad_value:
            # The shift divides by 255, and rounds.
            padding = tf.bitwise.right_shift(
                ((255 - packed.byte(words, 3)) * recipe.pad_value + 128) * 257, 16
            )
            words += padding * 0x010101
        return tf.cast(packed.byte(fusion_barrier(words)[..., None], places), tf.uint8)

    words = fusion_barrier(words)[..., None]
    mean, stddev = (255 * np.array(each, np.float32) for each in (recipe.mean, recipe.stddev))
    shown = tf.cast(packed.byte(words, 3), tf.float32) / 255.0
    centred = tf.cast(packed.byte(words, places), tf.float32) - shown * mean
    if recipe.adds_noise:
        counter = tf.reshape(tf.range(3 * math.prod(recipe.padded_size)), [1, *recipe.padded_size, 3])
        noise = randomness.normal(
            counter, fusion_barrier(randomness.keys(features["seed"], randomness.NOISE))
        )
        centred *= 1.0 + noise * (AVERAGED_NOISE * features["colour"][:, 3, None, None, None])
    if as_bytes or recipe.pad_value is not None:
        centred += (1.0 - shown) * ((recipe.pad_value or 0) - mean)
    if as_bytes:
        return tf.cast(tf.clip_by_value(centred + mean + 0.5, 0.0, 255.0), tf.uint8)
    return tf.cast(centred / stddev, recipe.dtype)
