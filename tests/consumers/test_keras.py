import re

import numpy as np
import pytest
import tensorflow as tf
import yaml

import tfinput
from tests.commands import ROOT, run
from tests.detection import records
from tests.pipeline import numbered

keras = tf.keras
KEYS = {"inputs": {"x": "number"}, "outputs": "target"}


class Scaled(tfinput.Task):
    def parse(self, record, mode, seed):
        return {"raw": tf.strings.to_number(record, tf.int32)}, {}

    def finish(self, features, labels):
        number = tf.cast(features["raw"], tf.float32)[:, None] / 10
        return {"number": number}, {"target": tf.tile(number[:, None, None], [1, 3, 5, 1])}


def new_model(**options):
    x = keras.Input((1,), name="x")
    y = keras.layers.Reshape((3, 5, 1))(keras.layers.Dense(15, kernel_initializer="zeros")(x))
    model = keras.Model({"x": x}, y)
    model.compile(keras.optimizers.SGD(0.5), "mse", weighted_metrics=["mae"], **options)
    model.optimizer.build(model.trainable_variables)
    return model


def doubling_model(**options):
    """Predicts twice its input everywhere, so that its error is the input itself."""
    x = keras.Input((1,), name="x")
    twice = keras.layers.Dense(15, kernel_initializer=keras.initializers.Constant(2))
    model = keras.Model({"x": x}, keras.layers.Reshape((3, 5, 1))(twice(x)))
    model.compile("sgd", "mse", metrics=["mae"], weighted_metrics=["mse"], **options)
    return model


def check_exact_scores(input_fn, model, numbers=range(10), tells_model=True):
    x, keys = np.array(numbers) / 10, {**KEYS, "model": model if tells_model else None}
    scores = model.evaluate(input_fn.for_keras("eval", **keys), verbose=0)
    assert scores == pytest.approx([np.mean(x**2), np.mean(x), np.mean(x**2)], rel=1e-5)
    predicted = model.predict(input_fn.for_keras("predict", **keys), verbose=0)
    np.testing.assert_allclose(predicted[:, 0, 0, 0], 2 * x, rtol=1e-5)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return numbered.write(tmp_path_factory.mktemp("records"), [10])


@pytest.fixture(scope="module")
def trained(files):
    model = new_model()
    model.fit(numbered.load(files, task=Scaled).for_keras(**KEYS), epochs=3, steps_per_epoch=2, verbose=0)
    return model


@pytest.fixture(scope="module")
def without_anchors(drawn):
    return records.load(drawn / "train", anchor_targets="none")


@pytest.mark.parametrize(("finish_on", "jit_compile"), [("host", False), ("device", False), ("device", True)])
def test_padding_rows_count_in_no_score_and_no_prediction(files, finish_on, jit_compile):
    check_exact_scores(
        numbered.load(files, task=Scaled, finish_on=finish_on), doubling_model(jit_compile=jit_compile)
    )


@pytest.mark.parametrize("finish_on", ["host", "device"])
def test_a_bad_record_is_left_out_of_scores_and_stops_predict_whose_rows_it_would_shift(tmp_path, finish_on):
    with tf.io.TFRecordWriter(str(tmp_path / "bad.tfrecord")) as writer:
        for record in ["bad", "1", "bad", "bad", "4", "5", "6"]:
            writer.write(record)
    keys = {"task": Scaled, "batch_size": 2, "finish_on": finish_on, "skip_bad_records": True}
    input_fn, model = numbered.load(tmp_path / "bad.tfrecord", **keys), doubling_model()
    scores = model.evaluate(input_fn.for_keras("eval", **KEYS, model=model), verbose=0)
    assert scores == pytest.approx([0.195, 0.4, 0.195])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"bad\.tfrecord: record 0"):
        model.predict(input_fn.for_keras("predict", **KEYS, model=model), verbose=0)


def test_padding_rows_stay_through_a_model_that_predicts_only_on_a_known_batch_size(files):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Activation("linear")])
    model.predict_step = lambda x: x + tf.zeros([x.shape[0], 1])
    inputs = numbered.load(files, task=Scaled).for_keras("predict", "number", model=model)
    np.testing.assert_allclose(model.predict(inputs, verbose=0)[:, 0], np.arange(10) / 10, rtol=1e-6)


def test_padding_rows_of_the_last_epoch_are_not_trained_on(files):
    ours, theirs = new_model(), new_model()
    input_fn = numbered.load(files, task=Scaled, finish_on="device", shuffle=False, num_epochs=1)
    ours.fit(input_fn.for_keras(**KEYS, model=ours), verbose=0)
    x = np.arange(10.0)[:, None] / 10
    theirs.fit({"x": x}, np.tile(x[:, None, None], [1, 3, 5, 1]), batch_size=4, shuffle=False, verbose=0)
    np.testing.assert_allclose(ours.get_weights()[0], theirs.get_weights()[0], atol=1e-6)


@pytest.mark.parametrize("one_hot", [False, True])
def test_a_label_map_has_weights_that_mean_iou_takes(files, one_hot):
    def parse(record, mode, seed):
        pixels = tf.strings.to_number(record, tf.int32) + tf.reshape(tf.range(15), [3, 5])
        truth = tf.one_hot(pixels % 3, 3) if one_hot else pixels % 3
        return {"scores": tf.one_hot(pixels % 7 % 3, 3)}, {"map": truth}

    model = keras.Sequential([keras.Input((3, 5, 3)), keras.layers.Softmax()])
    metric = keras.metrics.MeanIoU(3, sparse_y_true=not one_hot, sparse_y_pred=False)
    loss = "categorical_crossentropy" if one_hot else "sparse_categorical_crossentropy"
    model.compile("sgd", loss, weighted_metrics=[metric])
    pixels = np.arange(10)[:, None] + np.arange(15)
    truth, found = pixels % 3, pixels % 7 % 3
    ious = [((truth == n) & (found == n)).sum() / ((truth == n) | (found == n)).sum() for n in range(3)]
    scores = model.evaluate(numbered.load(files, task=parse).for_keras("eval", "scores", "map"), verbose=0)
    assert scores == pytest.approx([np.log(np.e + 2) - np.mean(truth == found), np.mean(ious)], rel=1e-5)


def test_a_model_finishes_in_its_own_step_with_the_same_results(files, trained, tmp_path):
    input_fn, model = numbered.load(files, task=Scaled, finish_on="device"), new_model(jit_compile=True)
    train, validation, inputs = (
        input_fn.for_keras(mode, **KEYS, model=model) for mode in ("train", "eval", "predict")
    )
    assert [spec.dtype for spec in tf.nest.flatten(train.element_spec)] == [tf.int32]
    history = model.fit(train, epochs=3, steps_per_epoch=2, validation_data=validation, verbose=0).history
    assert history["val_loss"][-1] < history["val_loss"][0]
    expected = trained.predict({"x": np.arange(10.0)[:, None] / 10}, verbose=0)
    np.testing.assert_allclose(model.predict(inputs, verbose=0), expected, atol=1e-6)
    model.save(tmp_path / "model.keras")
    for plain in (model, keras.models.load_model(tmp_path / "model.keras")):
        np.testing.assert_allclose(
            plain.predict({"x": np.array([[0.3]])}, verbose=0), expected[3:4], atol=1e-6
        )


def test_a_second_dataset_for_a_model_leaves_the_first_as_it_was(files):
    class Hundredfold(Scaled):
        def finish(self, features, labels):
            features, labels = super().finish(features, labels)
            return features, {"target": 100 * labels["target"]}

    model, datasets = new_model(), []
    for task in (Scaled, Hundredfold):
        datasets.append(
            numbered.load(files, task=task, finish_on="device").for_keras("eval", **KEYS, model=model)
        )
        assert model.evaluate(datasets[0], verbose=0)[1] == pytest.approx(0.45)
    assert model.evaluate(datasets[1], verbose=0)[1] == pytest.approx(45)


def test_without_a_model_the_host_finishes_and_says_so(files):
    with pytest.warns(UserWarning, match="Pass model="):
        x, y, weights = numbered.load(files, task=Scaled, finish_on="device").for_keras().element_spec
    assert (list(x), list(y), weights["target"].shape) == (["number"], ["target"], [4, 3, 5, 1])


def test_a_restored_model_continues_the_stream(files, trained, tmp_path):
    input_fn, first, second = numbered.load(files, task=Scaled), new_model(), new_model()
    first.fit(input_fn.for_keras(**KEYS), steps_per_epoch=4, verbose=0)
    first.save(tmp_path / "model.keras")
    second = keras.models.load_model(tmp_path / "model.keras")
    second.fit(
        input_fn.for_keras(**KEYS, start_step=tfinput.checkpoint_step(second)), steps_per_epoch=2, verbose=0
    )
    np.testing.assert_allclose(second.get_weights()[0], trained.get_weights()[0], atol=1e-6)
    with pytest.raises(tfinput.ConfigError, match="holds a Keras checkpoint"):
        tfinput.checkpoint_step(tmp_path)


def test_the_step_is_read_from_a_checkpoint_folder(trained, tmp_path):
    assert tfinput.checkpoint_step(tmp_path / "new") == 0
    tf.train.Checkpoint(optimizer=trained.optimizer).save(str(tmp_path / "checkpoint"))
    assert tfinput.checkpoint_step(tmp_path) == 6


def test_a_key_that_the_batch_lacks_is_named_and_nothing_else_is_logged(files, caplog, monkeypatch):
    monkeypatch.setattr(tf.get_logger(), "propagate", True)
    model = new_model()
    for keys, options in (({}, {}), ({"finish_on": "device"}, {"model": model})):
        with pytest.raises(tfinput.ConfigError, match=r"^for_keras: outputs names 'targets'.* mean 'target'"):
            numbered.load(files, task=Scaled, **keys).for_keras(outputs=["targets"], **options)
    assert caplog.text == "" and "train_step" not in vars(model)


@pytest.mark.parametrize(
    ("key", "hint"),
    [
        ("gt_boxes", "only with eval_targets: true.$"),
        ("gt_box", "only with eval_targets: true. Did you mean 'gt_boxes'"),
        ("boxes", "only with eval_targets: true. Did you mean 'gt_boxes'"),
        ("groundtruth_box", "lacks. Did you mean 'groundtruth_boxes'"),
        ("image", "lacks. Did you mean 'images'"),
    ],
)
def test_a_training_label_that_evaluation_lacks_points_to_eval_targets(without_anchors, key, hint):
    with pytest.raises(tfinput.ConfigError, match=hint):
        without_anchors.for_keras("eval", outputs=key)


def test_on_torch_the_host_finishes_and_says_so(files, monkeypatch):
    model = new_model()
    monkeypatch.setattr(pytest.importorskip("keras").backend, "backend", lambda: "torch")
    with pytest.warns(UserWarning, match="torch backend .* the host finishes"):
        x, _, _ = numbered.load(files, task=Scaled, finish_on="device").for_keras(model=model).element_spec
    assert list(x) == ["number"]


def classified(record, mode, seed):
    number = tf.strings.to_number(record, tf.int32)
    labels = {
        "sparse": number % 3,
        "one_hot": tf.one_hot(number % 3, 3),
        "tags": tf.stack([number % 3, -100]),
    }
    return {"x": tf.cast(number, tf.float32)[None]}, labels


def test_class_weights_multiply_the_weights_of_rows(files):
    input_fn, by_class = numbered.load(files, task=classified), {0: 0.5, 1: 4}
    dataset = input_fn.for_keras("eval", class_weight=dict.fromkeys(["sparse", "one_hot", "tags"], by_class))
    weights = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *(batch[2] for batch in dataset))
    expected, unlisted = [0.5, 4, 1] * 3 + [0.5], [1] * 10
    np.testing.assert_array_equal(weights["sparse"], expected)
    np.testing.assert_array_equal(weights["one_hot"][:, 0], expected)
    np.testing.assert_array_equal(weights["tags"].T, [expected, unlisted])


@pytest.mark.parametrize("output", ["sparse", "one_hot"])
def test_class_weights_train_as_those_of_fit_do(files, output):
    input_fn, by_class = numbered.load(files, task=classified, shuffle=False), {0: 0.5, 1: 4.0, 2: 1.0}
    ours, theirs = (
        keras.Sequential([keras.Input((1,)), keras.layers.Dense(3, "softmax", kernel_initializer="zeros")])
        for _ in range(2)
    )
    for model in (ours, theirs):
        model.compile(
            "sgd", "sparse_categorical_crossentropy" if output == "sparse" else "categorical_crossentropy"
        )
    ours.fit(input_fn.for_keras("train", "x", output, class_weight=by_class), steps_per_epoch=2, verbose=0)
    y = np.arange(8) % 3 if output == "sparse" else np.eye(3)[np.arange(8) % 3]
    theirs.fit(np.arange(8.0)[:, None], y, batch_size=4, shuffle=False, class_weight=by_class, verbose=0)
    np.testing.assert_allclose(ours.get_weights()[0], theirs.get_weights()[0], atol=1e-6)


@pytest.mark.parametrize(
    ("outputs", "class_weight", "message"),
    [
        (None, {0: 2}, "must say which of the outputs"),
        (None, {"tag": {0: 2}}, "Did you mean 'tags'"),
        ("sparse", {"cat": 2}, "maps class numbers to weights"),
        ("sparse", {0: float("nan")}, "maps class numbers to weights"),
        ("sparse", [1, 2], "maps class numbers to weights"),
    ],
)
def test_a_wrong_class_weight_is_told_the_form(files, outputs, class_weight, message):
    with pytest.raises(tfinput.ConfigError, match=message):
        numbered.load(files, task=classified).for_keras(outputs=outputs, class_weight=class_weight)


@pytest.mark.integration
def test_the_example_learns_to_propose_the_objects(drawn, tmp_path):
    keys = {
        "image_size": [128, 160],
        "min_level": 3,
        "max_level": 4,
        "anchor_scale": 3,
        "max_num_instances": 8,
    }
    config = {
        "task": "detection",
        "files": str(drawn / "train"),
        "allow_overlap": True,
        "batch_size": 4,
        "finish_on": "device",
        **keys,
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    printed = run(ROOT / "scripts/train_keras.py", tmp_path / "config.yaml", "--steps", 200).stdout
    losses = [float(loss) for loss in re.findall(r": loss (\S+)", printed)]
    assert len(losses) == 4 and losses[-1] < 0.6 * losses[0]
    assert float(printed.split()[-1]) > 0.8
