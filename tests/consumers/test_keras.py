import re

import numpy as np
import pytest
import tensorflow as tf
import yaml

import tfinput
from tests.commands import ROOT, run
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


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return numbered.write(tmp_path_factory.mktemp("records"), [10])


@pytest.fixture(scope="module")
def trained(files):
    model = new_model()
    model.fit(numbered.load(files, task=Scaled).for_keras(**KEYS), epochs=3, steps_per_epoch=2, verbose=0)
    return model


def test_padding_rows_have_no_weight_in_metrics(files):
    input_fn = numbered.load(files, task=Scaled)
    assert new_model().evaluate(input_fn.for_keras("eval", **KEYS), verbose=0)[1] == pytest.approx(0.45)


def test_a_model_finishes_in_its_own_step_with_the_same_results(files, trained, tmp_path):
    input_fn, model = numbered.load(files, task=Scaled, finish_on="device"), new_model(jit_compile=True)
    train, validation, inputs = (
        input_fn.for_keras(mode, **KEYS, model=model) for mode in ("train", "eval", "predict")
    )
    assert [spec.dtype for spec in tf.nest.flatten(train.element_spec)] == [tf.int32]
    history = model.fit(train, epochs=3, steps_per_epoch=2, validation_data=validation, verbose=0).history
    assert history["val_loss"][-1] < history["val_loss"][0]
    expected = trained.predict({"x": np.arange(10.0)[:, None] / 10}, verbose=0)
    np.testing.assert_allclose(model.predict(inputs, verbose=0)[:10], expected, atol=1e-6)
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
    assert (list(x), list(y), weights["target"].shape) == (["number"], ["target"], [4, 1, 1, 1])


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


def test_a_key_that_the_batch_lacks_is_named(files):
    with pytest.raises(tfinput.ConfigError, match=r"outputs names 'targets'.* Did you mean 'target'"):
        numbered.load(files, task=Scaled).for_keras(outputs=["targets"])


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
        "batch_size": 4,
        "finish_on": "device",
        **keys,
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    printed = run(ROOT / "scripts/train_keras.py", tmp_path / "config.yaml", "--steps", 200).stdout
    losses = [float(loss) for loss in re.findall(r": loss (\S+)", printed)]
    assert len(losses) == 4 and losses[-1] < 0.6 * losses[0]
    assert float(printed.split()[-1]) > 0.8
