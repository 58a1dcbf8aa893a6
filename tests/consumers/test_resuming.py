import signal
import warnings

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.commands import ROOT, run
from tests.consumers.killed_run import STEPS, batches, keras, new_model, train
from tests.pipeline import numbered

KERAS_3 = hasattr(keras, "ops")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return numbered.write(tmp_path_factory.mktemp("records"), [10])


@pytest.fixture(scope="module")
def trained(files):
    model = new_model()
    model.fit(batches(files), steps_per_epoch=5, verbose=0)
    return model


def quiet_step(trained):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return tfinput.checkpoint_step(trained)


@pytest.mark.integration
@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_a_run_that_is_killed_ends_with_the_weights_of_an_unbroken_one(files, tmp_path, policy):
    killed = run(
        "-m", "tests.consumers.killed_run", files, tmp_path / "broken", policy, cwd=ROOT, check=False
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    (start, resumed), (_, unbroken) = (
        train(files, tmp_path / name, policy) for name in ("broken", "unbroken")
    )
    assert (start, quiet_step(tmp_path / "broken")) == (6, STEPS)
    tf.nest.map_structure(np.testing.assert_array_equal, resumed.get_weights(), unbroken.get_weights())
    assert not np.array_equal(resumed.get_weights()[0], new_model(policy).get_weights()[0])
    if policy == "mixed_float16" and KERAS_3:
        with pytest.warns(UserWarning, match="does not count the steps whose gradients overflowed"):
            assert 0 < tfinput.checkpoint_step(resumed) < STEPS
        tf.train.Checkpoint(optimizer=resumed.optimizer).save(str(tmp_path / "tf/checkpoint"))
        with pytest.warns(UserWarning, match="gradients overflowed"):
            assert (
                tfinput.checkpoint_step(tmp_path / "tf")
                == resumed.optimizer.inner_optimizer.iterations.numpy()
            )


def test_it_counts_batches_over_epochs_and_executions_and_refuses_what_it_cannot_restore(files, tmp_path):
    (tmp_path / ".resume-left-by-a-kill").write_text("half")
    model = new_model(steps_per_execution=2)
    resume = tfinput.Resume(tmp_path, model)
    model.fit(batches(files), epochs=3, steps_per_epoch=4, callbacks=[resume], verbose=0)
    assert resume.step == tfinput.Resume(tmp_path, new_model()).step == 12
    assert [path.name for path in tmp_path.iterdir()] == ["resume.npz"]

    other = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    with pytest.raises(tfinput.ConfigError, match="built, and compiled"):
        tfinput.Resume(tmp_path, other)
    other.compile("adam", "mse")
    with pytest.raises(tfinput.ConfigError, match="another model or optimizer"):
        tfinput.Resume(tmp_path, other)
    (tmp_path / "resume.npz").write_bytes((tmp_path / "resume.npz").read_bytes()[:-9])
    with pytest.raises(tfinput.DataError, match=r"resume\.npz is damaged"):
        tfinput.Resume(tmp_path, model)
    np.savez(tmp_path / "resume.npz", format_version=2)
    with pytest.raises(tfinput.DataError, match="format version 2"):
        tfinput.Resume(tmp_path, model)


def test_a_save_that_fails_leaves_the_last_one(tmp_path, monkeypatch):
    resume = tfinput.Resume(tmp_path, new_model(), every=1)
    resume.on_train_batch_end(0)
    monkeypatch.setattr(tf.io.gfile.GFile, "write", lambda file, data: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        resume.on_train_batch_end(1)
    assert tfinput.Resume(tmp_path, new_model()).step == 1


def test_a_layer_that_was_frozen_since_and_the_learning_rate_come_back(tmp_path):
    def twin_layers():
        lookup = keras.layers.IntegerLookup(output_mode="multi_hot")
        lookup.adapt([1, 2])
        model = keras.Sequential(
            [keras.Input((1,), dtype="int64"), lookup, *(keras.layers.Dense(3) for _ in "ab")]
        )
        model.compile("sgd", "mse")
        return model

    saved, restored = twin_layers(), twin_layers()
    resume = tfinput.Resume(tmp_path, saved, every=1)
    saved.layers[1].trainable = False
    saved.optimizer.learning_rate = 0.25
    resume.on_train_batch_end(0)
    assert tfinput.Resume(tmp_path, restored).step == 1
    for layer in (1, 2):
        np.testing.assert_array_equal(
            restored.layers[layer].kernel.numpy(), saved.layers[layer].kernel.numpy()
        )
    assert restored.optimizer.learning_rate.numpy() == 0.25


def test_a_folder_that_does_not_say_which_checkpoint_is_the_latest_is_warned_of(tmp_path):
    tf.train.Checkpoint(global_step=tf.Variable(7)).write(str(tmp_path / "ckpt-7"))
    with pytest.warns(UserWarning, match="Pass the prefix of one"):
        assert tfinput.checkpoint_step(tmp_path) == 0


def test_what_is_new_gives_0_with_no_warning(tmp_path):
    recurrent = keras.Sequential([keras.Input((3, 2)), keras.layers.LSTM(2), keras.layers.Dense(1)])
    recurrent.compile("adam", "mse")
    new = [new_model(), new_model("mixed_float16"), recurrent, tmp_path, tf.train.latest_checkpoint(tmp_path)]
    assert list(map(quiet_step, new)) == [0] * 5


def test_the_prefix_of_a_checkpoint_gives_its_own_step(trained, tmp_path):
    tf.train.Checkpoint(optimizer=trained.optimizer).save(str(tmp_path / "checkpoint"))
    assert quiet_step(tf.train.latest_checkpoint(tmp_path)) == quiet_step(trained) == 5


def test_trained_weights_without_their_optimizer_s_count_are_warned_of(trained, tmp_path):
    trained.save_weights(str(tmp_path / "model.weights.h5"))
    unbuilt, built = new_model(), new_model()
    built.optimizer.build(built.trainable_variables)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        built.load_weights(str(tmp_path / "model.weights.h5"))
        if KERAS_3:
            unbuilt.load_weights(str(tmp_path / "model.weights.h5"))
            assert quiet_step(built) == 5
        else:
            unbuilt.set_weights(trained.get_weights())
    with pytest.warns(UserWarning, match="weights are not new, but its optimizer has taken no step"):
        assert tfinput.checkpoint_step(unbuilt) == 0
