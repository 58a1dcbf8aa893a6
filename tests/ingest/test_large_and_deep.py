"""--max-side and --value-range."""

import io
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps, PngImagePlugin
from pycocotools import mask as coco_mask

from tests.ingest.support import (
    Sample,
    annotation,
    corners,
    counts,
    encoded,
    image,
    keypoints,
    masks,
    picture,
    pixels,
)
from tfinput.errors import ConfigError, DataError
from tfinput.ingest.images.masks import decode_strip, shrink

TWELVE_BITS = np.random.default_rng(0).integers(0, 4096, (40, 60, 4)).astype(np.uint16)


def test_a_large_image_is_stored_smaller_with_all_that_is_on_it(tmp_path):
    stripes = Image.fromarray(np.uint8(np.indices((200, 300))[1] % 2 * 255))
    square = [50, 25, 150, 25, 150, 125, 50, 125]
    large = annotation(bbox=[50, 25, 100, 100], area=10_000, segmentation=[square], keypoints=[100, 50, 2])
    sample = Sample(
        tmp_path,
        images=[image(1, height=200, width=300), image(2)],
        annotations=[large],
        files={"1.jpg": encoded(stripes, "PNG")},
    )
    summary, [shrunk, small] = sample.convert(max_side=60)
    assert counts(summary) == {"shrunk": 1}
    assert pixels(shrunk).shape == (40, 60, 3) and shrunk["image/height"] + shrunk["image/width"] == [40, 60]
    # Without antialiasing, the stripes would stay black and white.
    assert np.abs(pixels(shrunk)[:, 2:-2] - 127.5).max() < 3
    np.testing.assert_allclose(corners(shrunk), [[10, 5, 30, 25]], atol=1e-5)
    np.testing.assert_allclose(keypoints(shrunk), [[[20, 10, 2]]], atol=1e-5)
    [mask] = masks(shrunk)
    assert mask.shape == (40, 60) and mask[5:25, 10:30].all() and mask.sum() == 400
    assert shrunk["image/object/area"] == [10_000]
    assert shrunk["tfinput/original/height"] + shrunk["tfinput/original/width"] == [200, 300]
    assert small["image/encoded"] == [(sample.images / "2.jpg").read_bytes()]
    assert "tfinput/original/height" not in small
    assert (sample.content["max_side"], sample.content["images"]["widths"]) == (60, [60, 60])


def test_a_large_photo_is_turned_upright_too(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    data = encoded(picture(333, 501), "JPEG", exif=exif)
    sample = Sample(tmp_path, images=[image(height=501, width=333)], files={"1.jpg": data})
    _, [record] = sample.convert(max_side=50)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).resize((33, 50), Image.Resampling.BOX)
    assert np.abs(pixels(record).astype(int) - expected).mean() < 1.5
    assert record["image/format"] + record["tfinput/original/height"] == [b"jpeg", 501]


@given(st.integers(0, 2**32), st.integers(30, 200), st.integers(30, 200), st.floats(1.01, 12))
def test_a_shrunk_mask_is_the_whole_mask_resized(seed, height, width, factor):
    rng, mask = np.random.default_rng(seed), np.zeros((height, width), np.uint8, order="F")
    for top, left, high, wide in rng.integers([0, 0, 1, 1], [height, width, 60, 60], (rng.integers(1, 4), 4)):
        mask[top : top + high, left : left + wide] = 1
    size = round(height / factor), round(width / factor)
    strip = shrink(decode_strip(coco_mask.encode(mask)), size)
    found = np.zeros(size, bool)
    found[:, strip.left : strip.left + strip.pixels.shape[1]] = strip.pixels
    cover = tf.image.resize(mask[..., None], size, antialias=True).numpy()[..., 0]
    is_clear = np.abs(cover / cover.max() - 0.5) > 1e-3
    assert found.any() and (found == (cover >= cover.max() / 2))[is_clear].all()


@pytest.mark.parametrize(
    ("size", "max_side", "suggested"), [(4000, None, 1344), (4000, 2000, None), (1920, None, None)]
)
def test_max_side_is_suggested_where_it_would_help(tmp_path, size, max_side, suggested):
    summary = Sample(tmp_path, images=[image(height=size * 3 // 4, width=size)]).check(
        images=None, max_side=max_side
    )
    assert (summary.suggested_max_side, "--max-side 1344" in str(summary)) == (suggested, bool(suggested))


def png(values):
    return tf.io.encode_png(values).numpy()


def tiff(values, order="<", compression=1, more_tags=None):
    """Pillow cannot write 16-bit colour."""
    height, width, channels = values.shape
    data = values.astype(f"{order}u2").tobytes()
    if (more_tags or {}).get(258) == 12:
        data = np.packbits(np.unpackbits(values.astype(">u2").view(np.uint8), axis=-1)[..., 4:]).tobytes()
    data = zlib.compress(data) if compression == 8 else data
    tags = {
        256: width,
        257: height,
        258: 16,
        259: compression,
        262: 1 + (channels > 1),
        273: 0,
        277: channels,
    }
    tags |= {278: height, 279: len(data)} | (more_tags or {})
    tags[273] = 14 + 12 * len(tags)
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return (
        {"<": b"II", ">": b"MM"}[order]
        + struct.pack(f"{order}HIH", 42, 8, len(tags))
        + entries
        + bytes(4)
        + data
    )


@pytest.mark.parametrize(
    ("write", "channels"),
    [
        *((png, channels) for channels in (1, 2, 3, 4)),
        (tiff, 1),
        (tiff, 3),
        (lambda values: tiff(values, ">"), 1),
        (lambda values: tiff(values, ">"), 3),
        (lambda values: tiff(values, ">", compression=8), 3),
    ],
)
def test_twelve_bits_in_sixteen_stop_until_they_are_scaled(tmp_path, write, channels):
    sample = Sample(tmp_path, files={"1.jpg": write(TWELVE_BITS[..., :channels])})
    with pytest.raises(DataError, match="pass --value-range 0 4095"):
        sample.convert(skip_invalid=True)
    summary, [record] = sample.convert(value_range=(0, 4095))
    colour = TWELVE_BITS[..., :3] if channels > 2 else TWELVE_BITS[..., [0, 0, 0]]
    np.testing.assert_allclose(pixels(record), colour / 4095 * 255, atol=0.501)
    assert {finding.level for finding in summary.findings} == {"note"}


def with_significant_bits(values):
    info = PngImagePlugin.PngInfo()
    info.add(b"sBIT", bytes([12]))
    return encoded(Image.fromarray(values[..., 0]), "PNG", pnginfo=info)


@pytest.mark.parametrize(
    ("write", "brightest", "value_range"),
    [
        (with_significant_bits, 4095, [0, 4095]),
        (lambda values: with_significant_bits(values << 4), 4095, None),
        (lambda values: with_significant_bits(values << 4), 255, None),
        (lambda values: tiff(values, more_tags={258: 12}), 4095, [0, 4095]),
        (lambda values: tiff(values, more_tags={281: 4095}), 4095, [0, 4095]),
        (lambda values: b"P5 60 40 4095\n" + values.astype(">u2").tobytes(), 4095, None),
    ],
)
def test_a_file_that_states_its_bits_needs_no_flag(tmp_path, write, brightest, value_range):
    values = TWELVE_BITS[..., :1] & brightest
    sample = Sample(tmp_path, files={"1.jpg": write(values)})
    _, [record] = sample.convert()
    np.testing.assert_allclose(pixels(record)[..., :1], values / 4095 * 255, atol=1)
    assert sample.content.get("value_range") == value_range


@pytest.mark.parametrize("white", [0, 255, 1023])
def test_a_stated_maximum_that_the_values_pass_is_no_range(tmp_path, white):
    values = TWELVE_BITS[..., :1] << 4
    _, [record] = Sample(tmp_path, files={"1.jpg": tiff(values, more_tags={281: white})}).convert()
    np.testing.assert_array_equal(pixels(record)[..., :1], values >> 8)


def test_a_narrow_range_high_up_stops_too_and_one_dark_image_does_not(tmp_path):
    values = TWELVE_BITS[..., :1]
    narrow = Sample(tmp_path / "a", files={"1.jpg": png(values + 30_000)}).check()
    assert not narrow.ok and f"--value-range {values.min() + 30_000} {values.max() + 30_000}" in str(narrow)
    files = {"1.jpg": png(values), "2.jpg": png(values << 4)}
    assert Sample(tmp_path / "b", images=[image(1), image(2)], files=files).check().findings == []


def test_value_range_takes_floats_clips_them_and_leaves_8_bits_alone(tmp_path):
    values = np.float32(TWELVE_BITS[..., 0]) / 1000 - 2
    sample = Sample(
        tmp_path, images=[image(1), image(2)], files={"1.jpg": encoded(Image.fromarray(values), "TIFF")}
    )
    assert "pass --value-range" in str(sample.check())
    summary, [deep, plain] = sample.convert(value_range=(-1, 1))
    np.testing.assert_allclose(pixels(deep)[..., 0], np.clip((values + 1) * 127.5, 0, 255), atol=0.501)
    assert plain["image/encoded"] == [(sample.images / "2.jpg").read_bytes()]
    assert counts(summary) == {
        "reencoded": 1,
        "values_scaled": 1,
        "values_clipped": 1,
        "values_not_scaled": 1,
    }


@pytest.mark.parametrize("options", [{"max_side": 0}, {"value_range": (9, 9)}, {"value_range": (0, np.inf)}])
def test_impossible_flags_are_refused(tmp_path, options):
    with pytest.raises(ConfigError, match=f"--{next(iter(options)).replace('_', '-')} is"):
        Sample(tmp_path).check(**options)
