import dataclasses
import pickle
import signal
import warnings
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.commands import ROOT, run
from tests.consumers.killed_run import STEPS, batches, keras, new_model, train
from tests.pipeline import numbered
from tfinput.consumers import snapshots

KERAS_3 = hasattr(keras, "ops")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return numbered.write(tmp_path_factory.mktemp("records"), [10])


@pytest.fixture(scope="module")
def trained(files):
    model = new_model()
    model.fit(batches(files), steps_per_epoch=5, verbose=0)
    return model


def line_model(optimizer, **options):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, kernel_initializer="ones")])
    model.compile(optimizer, "mse", **options)
    return model


class WithMask(keras.layers.Dense):
    def build(self, shape):
        infinite = keras.initializers.Constant(-np.inf)
        self.mask = self.add_weight(name="mask", shape=(), initializer=infinite, trainable=False)
        super().build(shape)


def saved_run(folder, input_fn, steps=4):
    """Returns a function that starts the run again."""
    model = line_model("sgd")
    resume = tfinput.Resume(folder, model, every=steps)
    input_fn.for_keras("train", start_step=resume.step)
    resume.on_train_batch_end(steps - 1)
    return lambda **options: tfinput.Resume(folder, model, **options)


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
    assert (start, tfinput.checkpoint_step(tmp_path / "broken")) == (6, STEPS)
    tf.nest.map_structure(np.testing.assert_array_equal, resumed.get_weights(), unbroken.get_weights())
    assert not np.array_equal(resumed.get_weights()[0], new_model(policy).get_weights()[0])
    if policy == "mixed_float16" and KERAS_3:
        tf.train.Checkpoint(optimizer=resumed.optimizer).save(str(tmp_path / "tf/checkpoint"))
        for uncounted in (resumed, tmp_path / "tf"):
            with pytest.raises(
                tfinput.ConfigError, match="does not count the steps whose gradients overflowed"
            ):
                tfinput.checkpoint_step(uncounted)
    else:
        assert tfinput.checkpoint_step(resumed) == STEPS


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
    np.savez(tmp_path / "resume.npz", format_version=3)
    with pytest.raises(tfinput.DataError, match="format version 3"):
        tfinput.Resume(tmp_path, model)


def test_a_stream_that_ends_within_an_execution_counts_its_own_batches(files, tmp_path):
    model = line_model("sgd", steps_per_execution=2)
    resume = tfinput.Resume(tmp_path, model)
    model.fit(batches(files, resume.step, num_epochs=1), callbacks=[resume], verbose=0)
    assert tfinput.checkpoint_step(tmp_path) == tfinput.checkpoint_step(model) == 3


def test_weights_that_are_not_finite_replace_no_save(tmp_path):
    model, x = keras.Sequential([keras.Input((2,)), WithMask(1, kernel_initializer="ones")]), np.ones((5, 2))
    model.compile("sgd", "mse")
    resume, y = tfinput.Resume(tmp_path, model, every=2), np.array([1, 1, 1, np.nan, 1])
    with pytest.warns(UserWarning, match="Step 4 is not saved"):
        callbacks = [resume, keras.callbacks.TerminateOnNaN()]
        model.fit(x, y, batch_size=1, shuffle=False, callbacks=callbacks, verbose=0)
    assert np.isnan(model.layers[0].kernel.numpy()).all()
    assert tfinput.Resume(tmp_path, model).step == 2
    # Each step takes 6% off an error of 1, in three equal parts.
    np.testing.assert_allclose(model.layers[0].kernel.numpy(), 1 - (1 - 0.94**2) / 3, rtol=1e-6)


@pytest.mark.parametrize("swaps", [False, True][: 1 + KERAS_3])
def test_with_ema_a_run_in_two_parts_ends_as_an_unbroken_one(files, tmp_path, swaps):
    def trained_to(step, folder):
        model = line_model(keras.optimizers.SGD(0.01, use_ema=True, ema_momentum=0.5))
        resume = tfinput.Resume(folder, model)
        callbacks = [keras.callbacks.SwapEMAWeights(swap_on_epoch=True), resume] if swaps else [resume]
        model.fit(
            batches(files, resume.step), steps_per_epoch=step - resume.step, callbacks=callbacks, verbose=0
        )
        return model.get_weights()

    trained_to(3, tmp_path / "parts")
    np.testing.assert_equal(trained_to(6, tmp_path / "parts"), trained_to(6, tmp_path / "whole"))


def test_another_batch_size_is_told_the_ramp_that_goes_on_at_the_right_row(tmp_path):
    files = numbered.write(tmp_path, [64])
    resume = saved_run(tmp_path / "run", numbered.load(files, shuffle=False))()
    larger = numbered.load(files, shuffle=False, batch_size=8)
    for start in (larger, larger.for_keras):
        for step in (resume.step, tfinput.checkpoint_step(tmp_path / "run")):
            with pytest.raises(tfinput.ConfigError, match=r"set batch_size: \{0: 4, 4: 8\}"):
                start(start_step=step)
    with pytest.raises(tfinput.ConfigError, match="batch_size was 4, and is 2"):
        numbered.load(files, shuffle=False)(params={"batch_size": 2}, start_step=resume.step)
    ramped = numbered.load(files, shuffle=False, batch_size={0: 4, 4: 8})
    assert numbered.column(ramped(start_step=resume.step), steps=1) == [list(range(16, 24))]

    resume.on_train_batch_end(1)
    resume.on_train_end()
    with pytest.raises(tfinput.ConfigError, match=r"set batch_size: \{0: 4, 4: 8, 6: 4\}"):
        numbered.load(files, shuffle=False)(start_step=tfinput.checkpoint_step(tmp_path / "run"))


@pytest.mark.integration
def test_another_seed_or_other_data_is_refused_unless_allowed_and_moved_data_is_not(files, tmp_path):
    again = saved_run(tmp_path / "run", numbered.load(files))
    moved = numbered.load(numbered.write(tmp_path, [10], name="moved"), num_epochs=5, prefetch=1)
    assert numbered.column(moved(start_step=again().step), steps=1) == numbered.column(moved(), steps=5)[4:]
    with tf.io.TFRecordWriter(str(tmp_path / "reversed")) as writer:
        for number in reversed(range(10)):
            writer.write(str(number))
    for keys, message in [
        ({"seed": 1}, "seed was 0, and is 1"),
        ({"shuffle": False}, "shuffle was true"),
        ({"streaming": True}, "streaming was false"),
        ({"files": numbered.write(tmp_path, [11])}, "files was 10 records .* is 11 records"),
        ({"files": tmp_path / "reversed"}, "file_content was digest"),
    ]:
        other = numbered.load(**{"files": files, **keys})
        with pytest.raises(tfinput.ConfigError, match=f"(?s){message}.*allow_new_stream"):
            other(start_step=again().step)

    allowed = again(every=1, allow_new_stream=True)
    other(start_step=allowed.step)
    allowed.on_train_batch_end(0)
    other(start_step=again().step)
    with pytest.raises(tfinput.ConfigError, match="content was"):
        moved(start_step=again().step)
    assert type(pickle.loads(pickle.dumps(allowed.step))) is int


def test_streamed_data_may_move_to_a_bucket(tmp_path):
    [path] = tf.io.gfile.glob(numbered.write(tmp_path, [10]))
    with tf.io.gfile.GFile(remote := f"ram://{tmp_path.name}/data.tfrecord", "wb") as file:
        file.write(Path(path).read_bytes())
    local, moved = (numbered.load(each, streaming=True) for each in (path, remote))
    step = saved_run(tmp_path / "run", local)().step
    assert numbered.column(moved(start_step=step), steps=1) == numbered.column(local(), steps=5)[4:]


def test_one_run_may_feed_on_two_input_fns_and_change_its_stream_where_that_is_allowed(files, tmp_path):
    both, model = [numbered.load(files), numbered.load(files, seed=1, batch_size=2)], line_model("sgd")
    for start in (0, 1):
        resume = tfinput.Resume(tmp_path, model, every=1)
        assert resume.step == start
        for input_fn in both:
            input_fn(start_step=resume.step)
        resume.on_train_batch_end(0)
    other = numbered.load(files, seed=2)
    with pytest.raises(tfinput.ConfigError, match=r"repeated.\nseed was 0, and is 2. Put it back.\nIf"):
        other(start_step=resume.step)

    allowed = tfinput.Resume(tmp_path, model, every=1, allow_new_stream=True)
    for phase, input_fn in enumerate([both[0], other]):
        input_fn(start_step=allowed.step)
        allowed.on_train_batch_end(phase)
    assert (
        numbered.column(other(start_step=tfinput.checkpoint_step(tmp_path)), steps=1)
        == (numbered.column(other(), steps=5)[4:])
    )


def test_a_mixture_may_change_only_the_steps_to_come(files, tmp_path):
    def mixture(weight=1, **keys):
        tasks = {"a": numbered.load(files, **keys), "b": numbered.load(files, seed=5)}
        return tfinput.mix(tasks, weights={"a": 1, "b": weight})

    again = saved_run(tmp_path, mixture())
    mixture({0: 1, 4: 3}, batch_size={0: 4, 4: 2})(start_step=again().step)
    with pytest.raises(
        tfinput.ConfigError, match=r"(?s)tasks.a.batch_size: \{0: 4, 4: 2\}.*b.weight: \{0: 1.0, 4: 3"
    ):
        mixture(3, batch_size=2)(start_step=again().step)


def test_an_optimizer_of_another_class_with_the_same_variables_is_refused(tmp_path):
    tfinput.Resume(tmp_path, line_model(keras.optimizers.Adam()), every=1).on_train_batch_end(0)
    with pytest.raises(tfinput.ConfigError, match="optimizer Adam, whose state Adamax"):
        tfinput.Resume(tmp_path, line_model(keras.optimizers.Adamax()))


def test_a_reader_and_another_worker_leave_the_draft_that_is_being_saved(tmp_path, monkeypatch):
    trainer, worker = (tfinput.Resume(tmp_path, line_model("sgd"), every=1) for _ in range(2))
    rename = tf.io.gfile.rename

    def interrupted(*paths, **options):
        monkeypatch.undo()
        assert tfinput.Resume(tmp_path, line_model("sgd")).step == 0
        worker.on_train_batch_end(0)
        rename(*paths, **options)

    monkeypatch.setattr(tf.io.gfile, "rename", interrupted)
    trainer.on_train_batch_end(0)
    assert [path.name for path in tmp_path.iterdir()] == ["resume.npz"]


def test_no_flipped_bit_loads_other_values(tmp_path):
    # Larger than what zipfile reads ahead, which would reach the checksum by chance.
    values = [np.arange(4000, dtype=np.float64), np.array(3)]
    snapshots.save(str(tmp_path), snapshots.Snapshot(7, values, "SGD", [{"seed": 0}]))
    path, refused = tmp_path / "resume.npz", 0
    whole = path.read_bytes()
    numbers = whole.index(values[0].tobytes())
    bits = np.random.default_rng(0).integers(8, size=len(whole))
    for place in [*range(numbers + 8), *range(numbers + values[0].nbytes, len(whole))]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << bits[place]]) + whole[place + 1 :])
        try:
            np.testing.assert_equal(
                dataclasses.astuple(snapshots.load(str(tmp_path))), (7, values, "SGD", [{"seed": 0}])
            )
        except tfinput.DataError:
            refused += 1
    assert refused > 1000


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


def test_a_folder_that_does_not_say_which_checkpoint_is_the_latest_is_refused(tmp_path):
    prefix = tf.train.Checkpoint(global_step=tf.Variable(7)).write(str(tmp_path / "ckpt-7"))
    with pytest.raises(tfinput.ConfigError, match="Pass the prefix of one"):
        tfinput.checkpoint_step(tmp_path)
    assert tfinput.checkpoint_step(prefix) == 7


def test_optimizers_that_disagree_are_refused_unless_a_global_step_tells(tmp_path):
    counts = {name: tf.train.Checkpoint(iterations=tf.Variable(n)) for name, n in (("a", 3), ("b", 15))}
    with pytest.raises(tfinput.ConfigError, match=r"counts that differ, \[3, 15\]"):
        tfinput.checkpoint_step(tf.train.Checkpoint(**counts).write(str(tmp_path / "two")))
    told = tf.train.Checkpoint(global_step=tf.Variable(18), **counts).write(str(tmp_path / "three"))
    assert tfinput.checkpoint_step(told) == 18


def test_what_is_new_gives_0(tmp_path):
    recurrent = keras.Sequential([keras.Input((3, 2)), keras.layers.LSTM(2), keras.layers.Dense(1)])
    recurrent.compile("adam", "mse")
    new = [new_model(), new_model("mixed_float16"), recurrent, tmp_path, tf.train.latest_checkpoint(tmp_path)]
    assert list(map(tfinput.checkpoint_step, new)) == [0] * 5


def test_the_prefix_of_a_checkpoint_gives_its_own_step(trained, tmp_path):
    tf.train.Checkpoint(optimizer=trained.optimizer).save(str(tmp_path / "checkpoint"))
    assert (
        tfinput.checkpoint_step(tf.train.latest_checkpoint(tmp_path)) == tfinput.checkpoint_step(trained) == 5
    )


def test_trained_weights_without_their_optimizer_s_count_are_refused(trained, tmp_path):
    trained.save_weights(str(tmp_path / "model.weights.h5"))
    unbuilt, built = new_model(), new_model()
    built.optimizer.build(built.trainable_variables)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        built.load_weights(str(tmp_path / "model.weights.h5"))
        if KERAS_3:
            unbuilt.load_weights(str(tmp_path / "model.weights.h5"))
            assert tfinput.checkpoint_step(built) == 5
        else:
            unbuilt.set_weights(trained.get_weights())
    with pytest.raises(tfinput.ConfigError, match=r"optimizer has counted no step.*start_step=0"):
        tfinput.checkpoint_step(unbuilt)
