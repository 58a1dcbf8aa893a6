"""Labels follow their pixels, and reach trainers and scores as they should."""

import re

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from typer.testing import CliRunner

import tfinput
from tests.consumers.environments import run_in
from tests.segmentation.support import SIZE, labels_by_name, load, photo, save, stripes, write_set
from tests.test_specs import assert_declared
from tfinput import ConfigError, DataError
from tfinput.cli.main import app

# No blend of two of them is a third.
VALUES = np.array([0, 3, 9, 255])
COLOURS = np.array([(250, 10, 10), (10, 250, 10), (10, 10, 250), (250, 250, 250)], np.uint8)
SIZES = [(24, 32), (37, 29), (20, 51), (130, 170), (9, 11)]


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    """A folder whose images have the colour of their labels, and those labels."""
    folder, maps = tmp_path_factory.mktemp("blocks"), []
    for number, size in enumerate(SIZES):
        cells = np.random.default_rng(number).permutation(np.arange(12) % 4).reshape(3, 4)
        places = cells[np.arange(size[0]) * 3 // size[0]][:, np.arange(size[1]) * 4 // size[1]]
        save(folder / f"images/{number}.png", COLOURS[places])
        save(folder / f"masks/{number}.png", VALUES[places].astype(np.uint8))
        maps.append(np.where(places == 3, -1, VALUES[places]))
    return folder, maps


@pytest.fixture(scope="module")
def evaluated(blocks):
    """The input_fn of `blocks`, and its batches of evaluation. Each pipeline takes seconds to trace."""
    input_fn = load(blocks[0])
    return input_fn, list(input_fn("eval").as_numpy_iterator())


def nearest(labels, size):
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(labels.shape, size, strict=True)
    )
    return labels[rows][:, columns]


def training(files, **keys):
    return load(
        files, **{"augment_input_data": True, "vertical_flip_probability": 0.5, "allow_overlap": True, **keys}
    )


@pytest.mark.oldest_too
def test_evaluation_fits_the_whole_map_by_nearest_neighbour(blocks, evaluated):
    input_fn, batches = evaluated
    assert_declared(input_fn, "eval")
    for number, stored in enumerate(blocks[1]):
        (features, labels), row = batches[number // 4], number % 4
        height, width = features["image_info"][row, :2].astype(int)
        expected = np.full(SIZE, -1)
        expected[:height, :width] = nearest(stored, (height, width))
        assert np.array_equal(labels["labels"][row], expected)
        assert max(height - SIZE[0], width - SIZE[1]) >= -1


@pytest.mark.oldest_too
@pytest.mark.parametrize(
    "keys", [{}, {"rotation": 40, "shear": 10, "translation": 0.2}], ids=["upright", "turned"]
)
def test_a_label_lies_on_a_pixel_of_its_own_colour(blocks, keys):
    input_fn = training(blocks[0], batch_size=20, **keys)
    assert_declared(input_fn, "train")
    features, labels = next(input_fn("train").as_numpy_iterator())
    images, labels = features["images"].astype(int), labels["labels"]
    assert set(np.unique(labels)) == {-1, 0, 3, 9}
    for value, colour in zip([0, 3, 9], COLOURS, strict=False):
        assert np.all(labels[np.abs(images - colour).max(axis=-1) < 20] == value)
        # The nearest of four pixels has a quarter of the weight at least, or a little less after shrinking.
        assert images[labels == value][:, colour.argmax()].min() > 45
    assert np.all(labels[images.max(axis=-1) == 0] == -1)


def test_a_crop_is_a_window_of_the_flipped_and_scaled_map(tmp_path):
    # Noise shows a shift of one pixel. The large one is shrunk on the host, and the small one under XLA.
    maps = [np.random.default_rng(0).integers(0, 5, size, np.uint8) for size in ((20, 30), (120, 160))]
    input_fn = training(write_set(tmp_path, *maps), batch_size=16)
    features, labels = next(input_fn("train").as_numpy_iterator())
    seen = set()
    for number, info, found in zip(
        features["source_ids"], features["image_info"], labels["labels"], strict=True
    ):
        scaled = info[:2].astype(int)
        view = tuple(np.minimum(scaled, SIZE))
        matches = {
            flips
            for flips in [(), (0,), (1,), (0, 1)]
            for windows in [
                np.lib.stride_tricks.sliding_window_view(nearest(np.flip(maps[number], flips), scaled), view)
            ]
            if (windows == found[: view[0], : view[1]]).all(axis=(2, 3)).any()
        }
        assert len(matches) == 1 and np.sum(found >= 0) == np.prod(view)
        seen |= matches
    assert len(seen) == 4


@pytest.mark.integration
def test_the_crop_is_drawn_again_while_one_class_fills_it(tmp_path):
    folder = write_set(tmp_path, stripes([0] * 5 + [1] * 2 + [255]))

    def share_of_varied_crops(**keys):
        input_fn = training(folder, batch_size=48, scale_range=(3, 3), **keys)
        labels = next(input_fn("train").as_numpy_iterator())[1]["labels"]
        return np.mean([np.bincount(each[each >= 0]).max() < 0.77 * np.sum(each >= 0) for each in labels])

    # A quarter of all crops are, and so 1 - 0.75 ** 10 of the best of ten.
    assert share_of_varied_crops() < 0.5 and share_of_varied_crops(max_class_share=0.75) > 0.83


@pytest.mark.integration
def test_the_stream_is_exact_and_the_device_gets_bytes(blocks):
    keys = {"brightness": 0.3, "max_class_share": 0.6}
    [*_, expected] = training(blocks[0], **keys)("train").take(3).as_numpy_iterator()
    on_device = training(blocks[0], finish_on="device", parallelism=1, **keys)
    compact = next(iter(on_device("train", start_step=2)))
    assert compact[0]["canvas"].dtype == compact[1]["label_canvas"].dtype == tf.uint8
    np.testing.assert_equal(tf.nest.map_structure(np.asarray, on_device.finish(*compact)), expected)


@pytest.mark.integration
def test_a_transform_gets_and_returns_the_labels(tmp_path):
    def halved(sample, seed):
        labels = tf.numpy_function(
            lambda given: np.where(given == 0, 2, given)[::2, 16:], [sample.segmentation], tf.int32
        )
        return sample.replace(image=sample.image[::2, 16:], segmentation=labels)

    folder = write_set(tmp_path, stripes([2, 1, 0, 255]))
    input_fn = load(folder, transform=halved, batch_size=1, allow_overlap=True)
    assert labels_by_name(input_fn, "train")["images/0.png"][0, ::8].tolist() == [2, 2, -1, -1]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda labels: labels[1:], tf.errors.OpError, r"a segmentation of \[23 32\]"),
        (lambda labels: labels + 1, tf.errors.OpError, r"values outside -1\.\.1"),
        (lambda labels: labels / 2, ConfigError, "cannot be blended"),
    ],
)
def test_a_transform_s_wrong_labels_are_named(tmp_path, change, error, message):
    def transform(sample, seed):
        return sample.replace(segmentation=change(sample.segmentation))

    with pytest.raises(error, match=message):
        next(iter(load(write_set(tmp_path, stripes([0, 1])), transform=transform)("train")))


@pytest.mark.integration
def test_an_image_that_goes_or_changes_during_a_run_is_named(tmp_path):
    input_fn = load(write_set(tmp_path, stripes([0, 1]), stripes([1, 0])), batch_size=1)
    dataset = input_fn("eval")
    for damage in (lambda path: save(path, photo(0, (5, 5))), lambda path: path.unlink()):
        damage(tmp_path / "images/1.png")
        with pytest.raises(tf.errors.OpError, match=r"images/1.png, is gone or has changed"):
            list(dataset)


@pytest.mark.integration
@pytest.mark.oldest_too
@pytest.mark.parametrize("kind", ["sparse", "one_hot", "on_device", "mixture"])
def test_keras_counts_only_labelled_pixels(blocks, kind):
    keras = tf.keras
    keys = {"one_hot": {"one_hot": True}, "on_device": {"finish_on": "device"}}.get(kind, {})
    input_fn = load(blocks[0], dtype="float32", allow_overlap=True, **keys)
    if kind == "mixture":
        _, y, weights = next(iter(tfinput.mix({"a": input_fn, "b": input_fn}).for_keras()))
        assert all(np.min(y[key]) == 0 and np.min(weights[key]) == 0 for key in y)
        return
    model = keras.Sequential([keras.Input((*SIZE, 3)), keras.layers.Dense(10, "softmax")])
    metric = keras.metrics.MeanIoU(10, sparse_y_true=kind != "one_hot", sparse_y_pred=False)
    loss = "categorical_crossentropy" if kind == "one_hot" else "sparse_categorical_crossentropy"
    model.compile("adam", loss, weighted_metrics=[metric])
    assert np.isfinite(
        model.fit(input_fn.for_keras(model=model), steps_per_epoch=2, verbose=0).history["loss"]
    ).all()
    model.evaluate(input_fn.for_keras("eval", model=model), verbose=0)
    labels = np.array(list(labels_by_name(load(blocks[0])).values()))
    assert np.asarray(metric.total_cm).sum(axis=1).tolist() == np.bincount(labels[labels >= 0]).tolist()


def bilinear(values, size):
    channels = [Image.fromarray(each) for each in np.moveaxis(values, 2, 0)]
    scale = np.divide(values.shape[:2], size)
    # Pillow's transform samples and does not average, as its resize would.
    matrix = (scale[1], 0, 0, 0, scale[0], 0)
    return np.stack(
        [each.transform(size[::-1], Image.AFFINE, matrix, Image.BILINEAR) for each in channels], -1
    )


@pytest.mark.parametrize("stride", [1, 4])
def test_scores_equal_a_confusion_matrix_at_each_image_s_own_size(blocks, evaluated, stride, monkeypatch):
    monkeypatch.setattr("tfinput.segmentation.outputs._FLOATS_AT_ONCE", 4000)
    maps, (input_fn, batches) = blocks[1], evaluated
    rng, confusion, predictions = np.random.default_rng(0), np.zeros((10, 10)), []
    for features, _ in batches:
        logits = rng.normal(size=(4, SIZE[0] // stride, SIZE[1] // stride, 10)).astype(np.float32)
        logits[..., [1, 2, 5, 6, 7, 8]] = -99
        predictions.append(features | {"logits": logits})
        for row, found in enumerate(input_fn.postprocess(features, logits)):
            truth, (height, width) = (
                maps[features["source_ids"][row]],
                features["image_info"][row, :2].astype(int),
            )
            expected = bilinear(bilinear(logits[row], SIZE)[:height, :width], truth.shape).argmax(axis=-1)
            assert found.dtype == np.int32 and np.mean(found == expected) > 0.999
            np.add.at(confusion, (truth[truth >= 0], found[truth >= 0]), 1)
    scores, right = tfinput.evaluate_segmentation(iter(predictions), input_fn), confusion.diagonal()
    # Class 4 is only predicted, and counts. The others that no image has do not.
    iou = (right / np.maximum(confusion.sum(0) + confusion.sum(1) - right, 1))[[0, 3, 4, 9]]
    assert scores["mIoU"] == pytest.approx(iou.mean())
    assert scores["pixel_accuracy"] == pytest.approx(right.sum() / confusion.sum())
    pixels = confusion[3].sum()
    assert scores["per_class"]["3"] == pytest.approx(
        {"IoU": iou[1], "accuracy": right[3] / pixels, "pixels": pixels}
    )


def test_a_holdout_is_scored_and_described_alone_and_mistakes_are_named(tmp_path):
    maps = [stripes([0, 1 + number % 2]) for number in range(12)]
    input_fn = load(write_set(tmp_path, *maps), holdout=0.4)
    held_out, trained = input_fn.file_names("eval"), input_fn.file_names("train")
    assert sorted([*held_out, *trained]) == list(range(12)) and 1 < len(held_out) < 9
    ids = np.array(list(held_out))
    info = np.tile([*SIZE, 1, *SIZE], (len(ids), 1))
    perfect = {"source_ids": ids, "image_info": info, "labels": np.array(maps)[ids]}
    scores = tfinput.evaluate_segmentation(perfect, input_fn)
    assert scores["mIoU"] == 1 and scores["per_class"]["0"]["pixels"] == 24 * 16 * len(ids)
    assert any(f" {24 * 16 * len(ids):,} pixels" in line for line in input_fn.describe("eval"))
    with pytest.warns(UserWarning, match=f"1 of the {len(ids)} images"):
        scores = tfinput.evaluate_segmentation(perfect | {"valid": ids != ids[0]}, input_fn)
    assert scores["pixel_accuracy"] == pytest.approx(1 - 1 / len(ids))
    for wrong, message in [
        ([perfect, perfect], "predicted twice"),
        (perfect | {"source_ids": ids + 99}, "not among the images"),
        (perfect | {"logits": np.zeros((len(ids), *SIZE, 2))}, "has 3 classes"),
        (perfect | {"logits": np.zeros((len(ids), 3, *SIZE))}, "Put the classes last"),
        ([], "hold no image"),
    ]:
        with pytest.raises((ConfigError, DataError), match=message):
            tfinput.evaluate_segmentation(wrong, input_fn)

    # Labels may change, and an image stays on its side.
    write_set(tmp_path, *[stripes([0, 3 * (number == ids[0])]) for number in range(12)])
    again = load(tmp_path, holdout=0.4)
    with pytest.warns(UserWarning, match="leaves training with no example of '3'"):
        again.steps()
    assert again.file_names("eval") == held_out


@pytest.mark.integration
def test_photos_give_what_evaluation_does_and_their_maps_come_back_upright(blocks, tmp_path):
    folder, maps = blocks
    input_fn = load({"eval": folder, "predict": folder / "images"}, batch_size=5)
    expected, predicted = next(iter(input_fn("eval")))[0], next(iter(input_fn("predict")))
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "turned.png", np.rot90(Image.open(folder / "images/1.png")), exif=exif)
    features = input_fn.preprocess((tmp_path / "turned.png").read_bytes())
    np.testing.assert_allclose(predicted["images"], expected["images"], atol=1)
    np.testing.assert_allclose(features["images"][0], expected["images"][1], atol=1)
    [found] = input_fn.postprocess(features, VALUES[np.argmax(features["images"], axis=-1)])
    assert found.shape == maps[1].shape and np.mean((found == maps[1])[maps[1] >= 0]) > 0.85


def test_the_preview_tints_each_class_and_has_a_legend(tmp_path):
    from tfinput.image.drawing import colour_of

    save(tmp_path / "images/a.png", np.zeros((*SIZE, 3), np.uint8))
    save(tmp_path / "masks/a.png", stripes([0, 2, 255]))
    sheet = np.asarray(load(tmp_path).preview(mode="eval")).astype(int)
    for label, is_shown in {0: True, 1: False, 2: True}.items():
        tinted, swatch = (
            np.abs(sheet - np.multiply(colour_of(label), part)).max(axis=-1) <= 1 for part in (0.5, 1)
        )
        assert (tinted.sum() > 900, swatch.sum() > 200) == (is_shown, is_shown)


@pytest.mark.integration
def test_converted_records_stand_alone_and_give_the_folder_s_batches(tmp_path):
    folder = write_set(tmp_path / "set", stripes([0, 1, 255]), stripes([2, 0]), names=["sky", "road", "car"])
    expected = next(training(folder)("train").as_numpy_iterator())
    done = CliRunner().invoke(app, ["convert", f"--annotations={folder}", f"--output={tmp_path}/out/train"])
    assert done.exit_code == 0 and "2 images with label images" in done.output
    assert "road" in CliRunner().invoke(app, ["inspect", str(folder)]).output
    folder.rename(tmp_path / "gone")
    np.testing.assert_equal(next(training(tmp_path / "out/train")("train").as_numpy_iterator()), expected)
    streamed = load(tmp_path / "out/train", streaming=True)
    assert labels_by_name(streamed)["images/1.png"][0, ::16].tolist() == [2, 0]
    described = CliRunner().invoke(app, ["inspect", f"{tmp_path}/out/train"]).output
    assert f"{24 * 16:,} pixels" in next(line for line in described.splitlines() if "car" in line)


@pytest.mark.integration
def test_the_deeplab_script_trains_scores_and_serves(tmp_path):
    for split in ("train", "val"):
        write_set(tmp_path / split, stripes([0, 1, 255]), names=["sky", "road"])
    arguments = (
        tmp_path,
        tmp_path / "val/images/0.png",
        "--size=16",
        "--steps=2",
        f"--output={tmp_path}/model",
    )
    printed = run_in("TFINPUT_HUB_PYTHON", "scripts/train_deeplab.py", *arguments)
    assert re.search(r"^mIoU 0\.\d+", printed, re.MULTILINE) and re.search(
        r"(sky|road): .* of \(24, 32\)", printed
    )
