"""Tests that need Keras on JAX. test_jax.py runs them in a process with that backend."""

import jax
import keras
import numpy as np
import pytest

import tfinput
from tests.consumers.test_keras import KEYS, Scaled, check_exact_scores, doubling_model, files, new_model  # noqa: F401
from tests.detection import records
from tests.pipeline import numbered

pytestmark = pytest.mark.filterwarnings("error:finish_on")


@pytest.mark.parametrize("jit_compile", [True, False])
def test_a_model_finishes_in_its_step_and_still_takes_ordinary_data(files, jit_compile, tmp_path):  # noqa: F811
    assert keras.backend.backend() == "jax"
    host, device = (numbered.load(files, task=Scaled, finish_on=place) for place in ("host", "device"))
    usual, model = new_model(), new_model(jit_compile=jit_compile)
    schedule = {"epochs": 2, "steps_per_epoch": 2, "verbose": 0}
    expected = usual.fit(host.for_keras(**KEYS), validation_data=host.for_keras("eval", **KEYS), **schedule)
    train, validation, inputs = (
        device.for_keras(mode, **KEYS, model=model) for mode in ("train", "eval", "predict")
    )
    [(compact, _)] = train.element_spec.values()
    assert compact.keys() == {"raw"}
    history = model.fit(train, validation_data=validation, **schedule).history
    for key, values in expected.history.items():
        np.testing.assert_allclose(history[key], values, rtol=1e-5)

    x, y = {"x": np.arange(10.0)[:, None] / 10}, np.ones((10, 3, 5, 1))
    np.testing.assert_allclose(model.predict(inputs, verbose=0), usual.predict(x, verbose=0), atol=1e-6)
    for each in (usual, model):
        each.fit(x, y, shuffle=False, verbose=0)
    model.save(tmp_path / "model.keras")
    for plain in (model, keras.models.load_model(tmp_path / "model.keras")):
        np.testing.assert_allclose(plain.predict(x, verbose=0), usual.predict(x, verbose=0), atol=1e-6)


@pytest.mark.parametrize("finish_on", ["host", "device"])
def test_scores_are_exact_on_one_device_and_on_three(files, finish_on):  # noqa: F811
    input_fn = numbered.load(files, task=Scaled, finish_on=finish_on, batch_size=6)
    check_exact_scores(input_fn, doubling_model())
    distribution = keras.distribution.DataParallel()
    assert distribution.device_mesh.shape == (3,)
    with distribution.scope():
        # Three devices cannot share the last four rows.
        check_exact_scores(input_fn, doubling_model())
        with pytest.raises(tfinput.ConfigError, match="Pass model="):
            numbered.load(files, task=Scaled).for_keras("eval")


def test_a_model_that_is_not_built_is_built_from_finished_shapes(files):  # noqa: F811
    def unbuilt():
        model = keras.Sequential([keras.layers.Dense(15), keras.layers.Reshape((3, 5, 1))])
        model.compile("sgd", "mse")
        return model

    input_fn, model = numbered.load(files, task=Scaled, finish_on="device"), unbuilt()
    model.fit(input_fn.for_keras("train", "number", "target", model=model), steps_per_epoch=1, verbose=0)
    assert model.layers[0].kernel.shape == (1, 15)
    model = unbuilt()
    with pytest.warns(UserWarning, match="not built"):
        inputs = input_fn.for_keras("predict", "number", model=model)
    assert model.predict(inputs, verbose=0).shape == (10, 3, 5, 1)


def test_finish_runs_inside_jit(drawn):
    keys = {"use_instance_mask": True, "noise_probability": 1, "brightness": 0.2}
    host, device = (records.load(drawn / "train", finish_on=place, **keys) for place in ("host", "device"))
    expected, compact = (next(input_fn().as_numpy_iterator()) for input_fn in (host, device))
    step = jax.jit(device.finish)
    # A call back into TensorFlow would not run on an accelerator.
    assert "callback" not in step.lower(*compact).as_text()
    finished = step(*compact)
    assert isinstance(finished[0]["images"], jax.Array)
    jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=1e-5), finished, expected)
