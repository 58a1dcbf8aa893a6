"""`antialias: true`, against Pillow's filter and against ramps whose every value is known."""

import io

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import tfinput
from tests.detection import records
from tfinput.image.antialias import antialiased
from tfinput.image.geometry import Geometry
from tfinput.image.sample import LazyImage

PLAIN = {"anchor_targets": "none", "dtype": "uint8", "noise_probability": 0}


def encoded(pixels, kind="JPEG", mode="RGB", **options):
    data = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(data, kind, quality=100, subsampling=0, **options)
    return data.getvalue()


def ramps(height, width):
    """Red tells each pixel centre's height, and green its place across."""
    rows, columns = (255 * (np.arange(side) + 0.5) / side for side in (height, width))
    return np.stack(np.broadcast_arrays(rows[:, None], columns, 128.0), axis=-1)


@tf.function(autograph=False)
def view_of(file, scaled, offset, view, flip):
    image = LazyImage.of_file(file, tf.constant(0, tf.int64), defers_jpeg=True)
    return antialiased(image, Geometry(image.size, flip, tf.constant(1.0), scaled, offset, view))


@given(
    scaled=st.tuples(st.integers(1, 24), st.integers(1, 24)),
    factors=st.tuples(st.floats(2, 20), st.sampled_from([1, 1, 1, 0.3, 2.5])),
    divides=st.booleans(),
    kind=st.sampled_from(["JPEG", "JPEG", "PNG"]),
    crops=st.booleans(),
    seed=st.integers(0, 99),
)
def test_each_pixel_shows_its_own_place_in_the_source(scaled, factors, divides, kind, crops, seed):
    rng, scaled = np.random.default_rng(seed), np.array(scaled)
    size = np.ceil(scaled * [factors[0], factors[0] * factors[1]]).astype(int)
    size += -size % 8 * divides
    view = rng.integers(1, scaled + 1) if crops else scaled
    offset, flip = rng.integers(0, scaled - view + 1), rng.random(2) < 0.5
    file = encoded(ramps(*size).round().astype(np.uint8), kind)
    found = view_of(
        tf.constant(file), *(tf.constant(n, tf.int32) for n in (scaled, offset, view)), flip
    ).numpy()

    axes = tuple(np.flatnonzero(flip))
    window = tuple(map(slice, offset, offset + view))
    error = np.abs(np.flip(found, axes) - np.flip(ramps(*scaled), axes)[window])[..., :2]
    # At the image's edge a filter has only one side, and may be off by up to half a source pixel or a sixth of a cell.
    at_edge = np.pad(np.zeros(np.maximum(scaled - 4, 0)), 2, constant_values=1)[: scaled[0], : scaled[1]]
    allowed = 2 + 255 * np.maximum(np.where(at_edge[window][..., None], 1 / 6, 0.03) / scaled, 0.5 / size)
    assert (error <= allowed).all()


@pytest.mark.parametrize("size", [(256, 384), (259, 389), (530, 790), (1400, 2100)])
@pytest.mark.parametrize(
    "form",
    [{}, {"progressive": True}, {"mode": "L"}, {"mode": "CMYK"}, {"kind": "PNG"}, {"kind": "BMP"}],
    ids=str,
)
def test_fine_grain_is_averaged_as_pillow_does_it(size, form):
    grain = np.random.default_rng(0).integers(0, 2, size)[..., None] * 120
    file = encoded((ramps(*size) / 2 + grain).astype(np.uint8), **form)
    scaled, unflipped = tf.constant([60, 90]), np.zeros(2, bool)
    found = view_of(tf.constant(file), scaled, tf.constant([0, 0]), scaled, unflipped)

    source = Image.open(io.BytesIO(file)).convert("RGB")
    expected = np.asarray(source.resize((90, 60), Image.Resampling.BILINEAR))
    # The grain's deviation is 60. A JPEG's block averages leave a little more of it than a triangle does.
    assert np.abs(found - expected).mean() < 5
    assert np.abs(tf.image.resize(np.asarray(source), scaled) - expected).mean() > 20


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """A white rectangle on grain, in a JPEG that is large, one of odd size, and one too small to be changed."""
    rows, files = [], []
    for height, width in (512, 768), (403, 301), (70, 100):
        box = np.array([height // 4, width // 8, height // 2, width // 2])
        mask = np.zeros((height, width), bool)
        mask[box[0] : box[2], box[1] : box[3]] = True
        image = np.where(mask[..., None], 255, records.noise_image(height, width) // 4).astype(np.uint8)
        example = tf.train.Example.FromString(records.record(image, [box], masks=[mask]))
        files.append(encoded(image))
        example.features.feature["image/encoded"].bytes_list.value[:] = files[-1:]
        rows.append(example.SerializeToString())
    return records.write(tmp_path_factory.mktemp("photos"), rows), files


@pytest.mark.parametrize(
    "keys",
    [
        {"use_instance_mask": True, "scale_range": (0.7, 1.3), "vertical_flip_probability": 0.5},
        {"transform": lambda sample, seed: sample},
        {"mosaic_probability": 1, "batch_size": 4},
    ],
    ids=["crops", "transform", "mosaic"],
)
@pytest.mark.integration
def test_only_pixels_change_and_boxes_stay_on_their_objects(photos, keys):
    sharp, smooth = (
        records.examples(records.load(photos[0], **PLAIN, **keys, antialias=on)(), 6) for on in (False, True)
    )
    for (before, labels_before), (features, labels) in zip(sharp, smooth, strict=True):
        np.testing.assert_equal(labels, labels_before)
        np.testing.assert_equal(features["image_info"], before["image_info"])
        inside, near = np.zeros((2, 64, 96), bool)
        for y1, x1, y2, x2 in labels["gt_boxes"][labels["gt_classes"][:, 0] > 0].round().astype(int):
            inside[y1 + 1 : max(y2 - 1, 0), x1 + 1 : max(x2 - 1, 0)] = True
            near[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = True
        white = features["images"].min(axis=2) > 160
        assert white[inside].all() and not white[~near].any()
    assert np.abs(sharp[0][0]["images"].astype(int) - smooth[0][0]["images"]).mean() > 1


@pytest.mark.integration
def test_serving_gives_the_pixels_of_the_records_and_a_small_image_is_as_without_it(photos, tmp_path):
    path, files = photos
    for number, file in enumerate(files):
        (tmp_path / f"{number}.jpg").write_bytes(file)

    def images(files, **keys):
        return next(iter(records.load(files, **PLAIN, batch_size=3, **keys)("predict")))["images"].numpy()

    smooth, sharp = images(path), images(path, antialias=False)
    assert (smooth == sharp).all(axis=(1, 2, 3)).tolist() == [False, False, True]
    np.testing.assert_array_equal(images({"predict": tmp_path}, antialias=True), smooth)

    exif, pixels = Image.Exif(), np.asarray(Image.open(io.BytesIO(files[1])))
    exif[0x0112] = 6
    preprocess = records.load(path, **PLAIN, antialias=True).preprocess
    *upright, turned = preprocess([*files, encoded(np.rot90(pixels), exif=exif)])["images"].numpy()
    np.testing.assert_array_equal(upright, smooth)
    assert np.abs(turned.astype(int) - smooth[1]).mean() < 1.5


def test_a_jpeg_that_is_cut_short_is_named(photos, tmp_path):
    example = tf.train.Example.FromString(records.record(records.noise_image(4, 4)))
    example.features.feature["image/encoded"].bytes_list.value[:] = [photos[1][0][:5000]]
    path = records.write(tmp_path, [example.SerializeToString()])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"data\.tfrecord"):
        next(iter(records.load(path, **PLAIN, antialias=True)()))


def test_it_is_on_in_every_layout_but_not_in_dataset_parser(photos):
    for layout in ("sagemaker", "keras_hub", "model_garden", "detr"):
        assert tfinput.load(task="detection", layout=layout).config.antialias
    [record] = tf.data.TFRecordDataset(photos[0]).take(1)
    parsed = tfinput.dataset_parser(record, "eval", records.SMALL | PLAIN, False)["features"]["images"]
    np.testing.assert_allclose(parsed, tf.image.resize(tf.io.decode_jpeg(photos[1][0]), [64, 96]), atol=0.51)
