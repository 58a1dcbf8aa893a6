import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.pipeline import numbered

Dataset = tf.data.Dataset


class Pictures(tfinput.Task):
    def parse(self, record, mode, seed):
        features, _ = numbered.parse(record, mode, seed)
        number = features["number"]
        picture = tf.fill([2, 3], tf.cast(number + 1, tf.uint8))
        return {**features, "picture": picture}, {"size": tf.stack([number, number])}

    def finish(self, features, labels):
        return {**features, "picture": tf.cast(features["picture"], tf.float32) / 2}, labels


def parse_words(record, mode, seed):
    features, labels = numbered.parse(record, mode, seed)
    return {**features, "words": tf.range(1 + features["number"] % 3) + 1}, labels


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    return {
        "words": {"task": parse_words, "files": numbered.write(folder, [10], name="words")},
        "pictures": {
            "task": Pictures,
            "files": numbered.write(folder, [90], name="pictures"),
            "batch_size": 6,
        },
    }


def load(tasks, weights=(1, 1), **keys):
    entries = {
        name: {**task, "weight": weight} for (name, task), weight in zip(tasks.items(), weights, strict=True)
    }
    usual = {"batch_size": 4, "seed": 5, "allow_overlap": True}
    return tfinput.load({"task": "mixture", "tasks": entries, **usual, **keys})


def steps(dataset, count=-1):
    return [
        tf.nest.map_structure(np.ndarray.tolist, step) for step in dataset.take(count).as_numpy_iterator()
    ]


def ids(batches):
    return [features["task_id"][0][0] for features, _ in batches]


def counting(count=6, size=2, key="x", dtype=tf.int64, label="y"):
    rows = Dataset.range(1, count + 1).map(lambda n: ({key: tf.cast(n, dtype)}, {label: -n}))
    return rows.batch(size, drop_remainder=True)


@pytest.fixture(scope="module")
def mixture(tasks):
    return load(tasks, (3, 1))


@pytest.fixture(scope="module")
def stream(mixture):
    return steps(mixture(), 400)


def test_each_task_s_steps_are_its_own_stream_and_the_rest_is_zeros(tasks, mixture, stream):
    expected = [
        iter(steps(tfinput.load({"batch_size": 4, **task}, seed=mixture.tasks[name].config.seed)(), 400))
        for name, task in tasks.items()
    ]
    for number, (features, labels) in zip(ids(stream), stream, strict=True):
        own_features, own_labels = next(expected[number])
        if number == 0:
            assert features == {**own_features, "task_id": 4 * [[0]], "picture": np.zeros([4, 2, 3]).tolist()}
            assert labels == {"words.parity": own_labels["parity"], "pictures.size": 4 * [[0, 0]]}
        else:
            assert features == {**own_features, "task_id": 6 * [[1]], "words": 6 * [[0]]}
            assert labels == {"words.parity": 6 * [0], "pictures.size": own_labels["size"]}


@pytest.mark.integration
def test_tasks_draw_apart_unless_they_state_one_seed(tasks):
    def own_draws(mixture):
        batches = steps(mixture(), 24)
        return [[f["draw"] for f, _ in batches if f["task_id"][0] == [task]][:2] for task in range(3)]

    def alone(**keys):
        return tfinput.load(tasks["words"], batch_size=4, **keys)

    a, b, c = own_draws(load(dict.fromkeys("abc", tasks["words"]), (1, 1, 1)))
    assert a == numbered.column(alone(seed=5)(), "draw", 2)
    assert len(set(np.ravel([a, b, c]))) == 3 * 2 * 4
    same = alone()
    assert len(set(np.ravel(own_draws(tfinput.mix(dict.fromkeys("abc", same)))))) == 3 * 2 * 4
    a, b, c = own_draws(tfinput.mix({"a": same, "b": alone(seed=0), "c": alone(seed=0)}))
    assert a != b == c == numbered.column(same(), "draw", 2)


def test_shares_hold_long_after_the_small_task_has_run_out(stream):
    assert np.mean(ids(stream)[200:]) == pytest.approx(0.25, abs=0.07)


def test_the_spec_is_known_without_parsing_a_record(tasks, tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "bad.tfrecord")) as writer:
        writer.write("not a number")
    broken = load(
        {name: {**task, "files": tmp_path / "bad.tfrecord", "batch_size": 4} for name, task in tasks.items()}
    )
    assert broken.heads == ("words", "pictures")
    assert broken.element_spec == (
        {
            "number": tf.TensorSpec([4], tf.int64),
            "draw": tf.TensorSpec([4]),
            "words": tf.TensorSpec([4, None], tf.int64),
            "picture": tf.TensorSpec([4, 2, 3]),
            "task_id": tf.TensorSpec([4, 1], tf.int64),
        },
        {"words.parity": tf.TensorSpec([4], tf.int64), "pictures.size": tf.TensorSpec([4, 2], tf.int64)},
    )


def test_start_step_continues_exactly_whatever_the_global_seed(mixture, stream):
    tf.random.set_seed(7)
    try:
        assert steps(mixture(start_step=123), 30) == stream[123:153]
    finally:
        tf.random.set_seed(None)


def test_a_far_start_agrees_with_one_before_it(mixture):
    assert steps(mixture(start_step=10**9), 30)[20:] == steps(mixture(start_step=10**9 + 20), 10)


def test_the_order_is_pinned_across_releases_and_tensorflow_versions(stream):
    assert "".join(map(str, ids(stream[:30]))) == "001001000000000001000000010100"


def test_workers_draw_the_same_task_and_their_shares_join_into_the_batch(tasks):
    input_fn = load(tasks, batch_size=12)
    params = {"batch_size": 12}
    workers = [
        steps(input_fn("train", params, tf.distribute.InputContext(2, w, 4), start_step=3), 20)
        for w in (0, 1)
    ]
    for step, (features, labels) in enumerate(steps(input_fn("train", params), 13)[3:]):
        shares = [share for worker in workers for share in worker[2 * step : 2 * step + 2]]
        for part, whole, key in (
            (0, features, "task_id"),
            (0, features, "draw"),
            (1, labels, "pictures.size"),
        ):
            assert [row for share in shares for row in share[part][key]] == whole[key]


def test_a_ramp_counts_the_mixture_s_steps_and_a_task_s_num_epochs_is_ignored(tasks):
    same = {name: {**tasks["words"], "num_epochs": 1} for name in "ab"}
    input_fn = load(same, batch_size={0: 2, 9: 6})
    whole = steps(input_fn(), 24)
    assert [len(features["number"]) for features, _ in whole] == 9 * [2] + 15 * [6]
    assert "valid" not in whole[0][0]
    assert steps(input_fn(start_step=7), 17) == whole[7:]


def test_num_epochs_ends_with_the_main_task_s_last_pass(tasks, mixture, stream):
    main_steps = np.flatnonzero(np.array(ids(stream)) == 0)
    assert mixture.steps() == main_steps[2] + 1
    finite = load(tasks, (3, 1), num_epochs=2)(start_step=1)
    assert finite.cardinality() == main_steps[4]
    assert steps(finite) == stream[1 : main_steps[4] + 1]


def test_evaluation_and_prediction_run_one_task_in_the_joint_structure(mixture, stream):
    batches = steps(mixture("eval"))
    assert mixture.steps("eval") == len(batches) == 3
    assert ids(batches) == [0, 0, 0]
    assert [labels["words.parity"] for _, labels in batches] == [[0, 1, 0, 1], [0, 1, 0, 1], [0, 1, 1, 1]]
    assert batches[-1][0]["valid"] == [1, 1, 0, 0]
    assert (batches[0][0].keys() - {"valid"}, batches[0][1].keys()) == tuple(
        part.keys() for part in stream[0]
    )
    predicted = mixture.evaluating("pictures")("predict")
    assert numbered.valid_numbers(predicted) == list(range(90))
    assert steps(predicted, 1)[0]["task_id"] == 6 * [[1]]
    with pytest.raises(tfinput.ConfigError, match="Did you mean 'pictures'"):
        mixture.evaluating("picture")


def test_keras_weights_are_zero_for_idle_heads_and_padding_is_dropped(mixture):
    for x, _, weights in steps(mixture.for_keras(), 12):
        if x["task_id"][0] == [0]:
            assert weights == {"words.parity": 4 * [1], "pictures.size": 4 * [[0]]}
        else:
            assert weights["words.parity"] == 6 * [0]
            assert weights["pictures.size"] == 6 * [[1]]
    assert steps(mixture.for_keras("eval"))[-1][2] == {
        "words.parity": [1, 1],
        "pictures.size": 2 * [[0]],
    }


@pytest.fixture(scope="module")
def on_device(tasks):
    return load(tasks, (3, 1), finish_on="device", eval_task="pictures")


@pytest.mark.parametrize("jit_compile", [False, True])
def test_finishing_on_the_device_gives_the_host_s_batches(on_device, stream, jit_compile):
    compact = on_device()
    assert tf.uint8 in [spec.dtype for spec in compact.element_spec[0].values()]
    finish = tf.function(on_device.finish, input_signature=compact.element_spec, jit_compile=jit_compile)
    finished = [
        tf.nest.map_structure(lambda t: t.numpy().tolist(), finish(*batch)) for batch in compact.take(12)
    ]
    assert set(ids(finished)) == {0, 1}
    assert finished == stream[:12]


def test_evaluation_and_prediction_finish_on_the_device_too(on_device, mixture):
    host = mixture.evaluating("pictures")
    with pytest.raises(tfinput.ConfigError, match="finish takes a whole compact batch"):
        on_device.finish({"picture": tf.zeros([6, 2, 3])})
    assert steps(on_device("eval").map(on_device.finish)) == steps(host("eval"))
    assert steps(on_device("predict").map(lambda features: on_device.finish(features)[0])) == steps(
        host("predict")
    )


def squared_error(truth, guess):
    return (tf.cast(truth, tf.float32) - tf.reshape(guess, tf.shape(truth))) ** 2


def test_keras_trains_alike_on_batches_that_its_step_finishes(on_device, mixture):
    def trained(input_fn):
        picture = keras.Input([2, 3], name="picture")
        flat = keras.layers.Flatten()(picture)
        outputs = {
            name: keras.layers.Dense(width, kernel_initializer="ones")(flat)
            for name, width in (("words.parity", 1), ("pictures.size", 2))
        }
        model = keras.Model({"picture": picture}, outputs)
        model.compile(keras.optimizers.SGD(1e-4), dict.fromkeys(outputs, squared_error))
        train, held_out = (input_fn.for_keras(mode, ["picture"], model=model) for mode in ("train", "eval"))
        history = model.fit(
            train, steps_per_epoch=8, validation_data=held_out, shuffle=False, verbose=0
        ).history
        return [*history["loss"], *history["val_loss"]]

    np.testing.assert_allclose(trained(on_device), trained(mixture.evaluating("pictures")), rtol=1e-5)


def silent_heads(**options):
    """Both heads predict 0, so a head's loss is the mean size of its labels."""
    x = keras.Input((), name="x")
    column = keras.layers.Reshape([1])(x)
    heads = {
        f"{name}.y": keras.layers.Dense(1, kernel_initializer="zeros", name=name)(column) for name in "ab"
    }
    model = keras.Model(x, heads)
    model.compile("sgd", dict.fromkeys(heads, "mae"), **options)
    return model


def test_keras_logs_each_head_s_own_loss_and_their_sum(tmp_path):
    def parse(record, mode, seed):
        number = tf.strings.to_number(record)
        return {"x": number}, {"y": number[None]}

    def logs(count):
        own = numbered.load(numbered.write(tmp_path, [count], name=str(count)), task=parse)
        plain = Dataset.range(1, 9).map(lambda n: parse(tf.as_string(n), None, None)).batch(4, True)
        model = silent_heads(weighted_metrics={"a.y": ["mse"]})
        held_out = tfinput.mix({"a": own, "b": plain}).evaluating(None).for_keras("eval", "x", model=model)
        logged = model.evaluate(held_out, verbose=0, return_dict=True)
        return {name.replace(".y", ""): value for name, value in logged.items()}

    assert logs(4) == pytest.approx({"loss": 1.5 + 4.5, "a_loss": 1.5, "b_loss": 4.5, "a_mse": 3.5})
    assert logs(5)["loss"] == pytest.approx(2 + 4.5)


def test_plain_metrics_are_refused_where_they_would_count_placeholders():
    mixture = tfinput.mix({"a": counting(), "b": counting()}, allow_overlap=True)
    model = silent_heads(metrics={"a.y": ["mse"]})
    assert mixture.for_keras("eval", "x", "a.y", model=model).element_spec[1].dtype == tf.int64
    for input_fn, mode in ((mixture, "train"), (mixture.evaluating(None), "eval")):
        with pytest.raises(tfinput.ConfigError, match=r"placeholders of head 'a'.*weighted_metrics"):
            input_fn.for_keras(mode, "x", "a.y", model=model)


@pytest.mark.skipif(not hasattr(tf, "estimator"), reason="this TensorFlow has no Estimator")
def test_estimator_trains_and_evaluates_on_it(tasks, stream):
    input_fn = load(tasks, (3, 1), finish_on="device")

    def model_fn(features, labels, mode):
        features, labels = input_fn.finish(features, labels)
        total = tf.compat.v1.get_variable("total", initializer=0.0)
        seen = tf.reduce_sum(features["picture"]) + tf.cast(tf.reduce_sum(labels["words.parity"]), tf.float32)
        step = tf.group(total.assign_add(seen), tf.compat.v1.train.get_global_step().assign_add(1))
        return tf.estimator.EstimatorSpec(mode, loss=seen, train_op=step)

    estimator = tf.estimator.Estimator(model_fn).train(input_fn, steps=12)
    expected = sum(
        np.sum(features["picture"]) + np.sum(labels["words.parity"]) for features, labels in stream[:12]
    )
    assert estimator.get_variable_value("total") == expected
    assert estimator.evaluate(input_fn)["loss"] == pytest.approx(7 / 3)


@pytest.mark.parametrize(
    ("weights", "keys", "share"),
    [
        ((3, 1), {}, 3 / 4),
        ((1, 1), {"temperature": 1}, 10 / 100),
        ((1, 1), {"temperature": 2}, 1 / 4),
        ((3, 1), {"temperature": 2}, 1 / 2),
        ((1, 1), {"size_cap": 30}, 10 / 40),
        ((1, 1), {"temperature": 2, "size_cap": 40}, 1 / 3),
        ((1, 0), {"temperature": 1e-3}, 1),
        (({0: 1, 250: 0}, 1), {}, 1 / 8),
    ],
)
def test_shares_and_passes_follow_weights_sizes_and_schedules(tasks, weights, keys, share):
    assert load(tasks, weights, **keys).shares() == [
        ("words", "words", pytest.approx(share), pytest.approx(1000 * share * 4 / 10)),
        ("pictures", "pictures", pytest.approx(1 - share), pytest.approx(1000 * (1 - share) * 6 / 90)),
    ]


def test_a_schedule_changes_the_draws_at_its_step():
    input_fn = tfinput.mix({"a": counting(), "b": counting()}, {"a": {0: 1, 5: 0}, "b": {0: 0, 5: 1, 8: 2}})
    assert ids(steps(input_fn(), 10)) == 5 * [0] + 5 * [1]
    assert [share.share for share in input_fn.shares(5)] == [0, 1]
    assert input_fn.steps() == 5 + 3


def test_heads_are_numbered_by_first_appearance_and_a_zero_weight_keeps_its_number():
    datasets = {"a": counting(), "b": counting(), "c": counting(key="z"), "d": counting(key="w")}
    input_fn = tfinput.mix(datasets, [1, 0, 1, 1], heads={"a": "shared", "c": "shared"})
    batches = steps(input_fn(), 40)
    assert input_fn.heads == ("shared", "b", "d")
    assert batches[0][1].keys() == {"shared.y", "b.y", "d.y"}
    supplied = {(f["task_id"][0][0], *(key for key in "xzw" if any(f[key]))) for f, _ in batches}
    assert supplied == {(0, "x"), (0, "z"), (2, "w")}


def test_plain_datasets_repeat_resume_split_and_evaluate():
    features_only = Dataset.range(1, 7).batch(4).map(lambda z: {"z": z})
    input_fn = tfinput.mix({"a": counting(), "b": features_only}, seed=1, allow_overlap=True)
    whole = steps(input_fn(), 30)
    assert [f["x"] for f, _ in whole if f["task_id"][0] == [0]][:4] == [[1, 2], [3, 4], [5, 6], [1, 2]]
    assert [f["z"] for f, _ in whole if f["task_id"][0] == [1]][:3] == [[1, 2, 3, 4], [5, 6], [1, 2, 3, 4]]
    assert all(len(f["x"]) == len(f["z"]) == len(f["task_id"]) == len(labels["a.y"]) for f, labels in whole)
    halves = [steps(input_fn(start_step=11, rank=rank, size=2), 19) for rank in (0, 1)]
    joined = [{key: one[key] + two[key] for key in one} for (one, _), (two, _) in zip(*halves, strict=True)]
    assert joined == [features for features, _ in whole[11:]]
    assert numbered.column(input_fn("eval"), "x") == [[1, 2], [3, 4], [5, 6]]
    assert [share.passes for share in input_fn.shares()] == [500 / 3, 500 / 2]
    by_size = tfinput.mix({"a": counting(6, 2), "b": counting(18, 6)}, temperature=1)
    assert [share.share for share in by_size.shares()] == [1 / 4, 3 / 4]


def test_one_task_s_valid_does_not_silence_the_others():
    marked = counting().map(lambda features, labels: ({**features, "valid": [1.0, 0.0]}, labels))
    batches = steps(tfinput.mix({"a": marked, "b": counting()}).for_keras(), 20)
    assert {(*weights["a.y"], *weights["b.y"]) for _, _, weights in batches} == {(1, 0), (0, 0, 1, 1)}


@pytest.mark.parametrize("drop_remainder", [True, False])
def test_empty_placeholders_hold_nothing_but_keep_the_batch_dimension(drop_remainder):
    images = (
        Dataset.from_tensors(({"image": tf.ones([8, 8, 3])}, {"kind": 1})).repeat(4).batch(4, drop_remainder)
    )
    text = Dataset.from_tensors({"text": [7, 7]}).repeat(3).batch(3, drop_remainder)
    dataset = tfinput.mix({"a": images, "b": text}, placeholders="empty")().take(12)
    shapes = {
        tuple(t.shape for t in (f["image"], f["text"], y["a.kind"])) for f, y in dataset.as_numpy_iterator()
    }
    assert shapes == {((4, 8, 8, 3), (4, 0), (4,)), ((3, 0, 8, 3), (3, 2), (3,))}


def test_static_placeholders_are_one_tensor_that_stays_out_of_the_graph():
    images = Dataset.range(4).map(lambda n: {"image": tf.fill([512, 512], n)}).batch(2, drop_remainder=True)
    dataset = tfinput.mix({"images": images, "numbers": counting()}, [0, 1])()
    held = [features["image"] for features, _ in dataset.take(3).as_numpy_iterator()]
    assert len({array.ctypes.data for array in held}) == 1
    assert len(dataset._as_serialized_graph().numpy()) < held[0].nbytes / 10


@pytest.mark.parametrize(
    ("second", "keys", "message"),
    [
        (
            functools.partial(counting, dtype=tf.float32),
            {},
            r"'x' is int64 \[2\] in task 'a', but float32 \[2\] in task 'b'",
        ),
        (
            lambda: counting().batch(3, True),
            {},
            r"'x' is int64 \[2\] in task 'a', but int64 \[3, 2\] in task 'b'",
        ),
        (
            lambda: counting().map(lambda f, y: (f, {"y": y["y"] > 0})),
            {"heads": {"b": "a"}},
            r"label 'a.y' is int64 \[2\] in task 'a', but bool \[2\] in task 'b'",
        ),
        (
            functools.partial(counting, label="z"),
            {"heads": {"b": "a"}},
            r"only one of them has the labels \['y', 'z'\]",
        ),
        (functools.partial(counting, key="task_id"), {}, "Task 'b' has a feature named 'task_id'"),
        (lambda: counting().unbatch(), {}, "Task 'b': 'x' must be a dense tensor.* Batch and pad"),
        (lambda: Dataset.range(4).batch(2), {}, "Task 'b' must yield a dict"),
        (lambda: [1, 2], {}, "Task 'b' must be an input_fn"),
        (lambda: tfinput.mix({"c": counting()}), {}, "Task 'b' is a mixture"),
        (
            lambda: counting().repeat(),
            {"temperature": 1},
            "Task 'b' is a dataset of unknown or endless length",
        ),
        (counting, {"weights": [1, -1]}, "tasks.b.weight: a weight cannot be negative"),
        (counting, {"weights": [1, float("nan")]}, "tasks.b.weight.*finite"),
        (counting, {"weights": [0, 0]}, "all weights are zero"),
        (counting, {"weights": [0, {0: 1, 9: 0}]}, "all weights are zero from step 9"),
        (counting, {"weights": [1, {3: 1}]}, "starts at step 0"),
        (counting, {"weights": [1]}, "one entry for each"),
        (counting, {"weights": {"c": 1}}, "weights names 'c'"),
        (counting, {"heads": {"b": "x/y"}}, "task 'b': a head needs a name without"),
        (counting, {"eval_task": "c"}, "there is no task 'c'"),
        (counting, {"temperature": 0}, "temperature"),
    ],
)
def test_tasks_and_settings_that_do_not_fit_are_refused_before_the_first_step(second, keys, message):
    with pytest.raises(tfinput.ConfigError, match=message):
        tfinput.mix({"a": counting(), "b": second()}, **keys)()


def test_an_empty_dataset_is_refused():
    with pytest.raises(tfinput.DataError, match="Task 'b' has no batches"):
        tfinput.mix({"a": counting(), "b": counting(count=1)})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"temprature": 2}, "Did you mean 'temperature'"),
        ({"files": "x"}, "Each task has its own"),
        ({"tasks": ["a"]}, "a mixture needs tasks"),
        ({"tasks": {}}, "tasks: .*at least 1"),
        ({"tasks": {"a": {"task": parse_words, "files": "x", "sed": 1}}}, "tasks.a: unknown key 'sed'"),
    ],
)
def test_a_wrong_config_names_the_key(tasks, keys, message):
    with pytest.raises(tfinput.ConfigError, match=message):
        tfinput.load({"task": "mixture", "tasks": tasks, **keys})
