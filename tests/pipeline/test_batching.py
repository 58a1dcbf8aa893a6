import itertools
import time

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfinput

Dataset = tf.data.Dataset
both_ways = pytest.mark.parametrize("python", [False, True], ids=["traced", "python"])


def numbers(count=7):
    return Dataset.from_tensor_slices({"x": np.arange(count), "y": np.arange(count) * 10})


def sequences(lengths, known_length=True):
    """Row i holds `lengths[i]` tokens, counting from 1."""
    rows = Dataset.from_tensor_slices(np.array(lengths, np.int32))
    rows = rows if known_length else rows.filter(lambda length: True)
    return rows.map(lambda length: {"tokens": tf.range(1, length + 1), "length": length})


def pictures(shapes):
    arrays = [np.random.default_rng(n).integers(1, 255, (*s, 3), np.uint8) for n, s in enumerate(shapes)]
    signature = (tf.TensorSpec([None, None, 3], tf.uint8), tf.TensorSpec([], tf.int32))
    return arrays, Dataset.from_generator(lambda: zip(arrays, itertools.count()), output_signature=signature)


def column(dataset, key="x"):
    return [batch[key].tolist() for batch in dataset.as_numpy_iterator()]


def expected_batches(count, size_of, epochs, drop_remainder):
    """Returns (info, row numbers) for each batch."""
    batches = []
    for epoch in range(epochs):
        left = list(range(count))
        for number in itertools.count():
            info = tfinput.BatchInfo(epoch, number, len(batches))
            rows, left = left[: size_of(info)], left[size_of(info) :]
            if not rows or (drop_remainder and len(rows) < size_of(info)):
                break
            batches.append((info, rows))
    return batches


@both_ways
def test_sizes_follow_the_function_and_stop_at_each_epoch(python):
    batches = tfinput.batch(
        numbers(), lambda info: info.batch_num + info.epoch_num + 1, num_epochs=2, python=python
    )
    assert column(batches) == [[0], [1, 2], [3, 4, 5], [6], [0, 1], [2, 3, 4], [5, 6]]


@settings(max_examples=10)
@given(
    lengths=st.lists(st.integers(0, 5), min_size=1, max_size=12),
    sizes=st.lists(st.integers(1, 5), min_size=1, max_size=4),
    epochs=st.integers(1, 3),
    drop_remainder=st.booleans(),
    known_length=st.booleans(),
)
def test_batches_infos_and_padding_equal_plain_python(lengths, sizes, epochs, drop_remainder, known_length):
    def stamp(length, info):
        return tf.tile(tf.stack(info)[None], [tf.size(length), 1])

    batches = tfinput.batch(
        sequences(lengths, known_length),
        sizes[0] if len(sizes) == 1 else lambda info: tf.gather(sizes, info.total_batch_num % len(sizes)),
        drop_remainder=drop_remainder,
        num_epochs=epochs,
        per_batch_map=stamp,
        input_columns="length",
        pad={"tokens": {"value": -1}},
    )
    expected = []
    for info, rows in expected_batches(
        len(lengths), lambda info: sizes[info.total_batch_num % len(sizes)], epochs, drop_remainder
    ):
        width = max(lengths[row] for row in rows)
        tokens = [[*range(1, lengths[row] + 1), *[-1] * (width - lengths[row])] for row in rows]
        expected.append(([list(info)] * len(rows), tokens))
    assert [(b["length"].tolist(), b["tokens"].tolist()) for b in batches.as_numpy_iterator()] == expected


@pytest.mark.parametrize("known_length", [True, False])
def test_a_short_batch_takes_nothing_from_the_next_epoch(known_length):
    batches = tfinput.batch(sequences([5, 1, 2], known_length), lambda info: 2, num_epochs=2, pad=True)
    assert column(batches, "tokens") == 2 * [[[1, 2, 3, 4, 5], [1, 0, 0, 0, 0]], [[1, 2]]]


@pytest.mark.parametrize("known_length", [True, False])
def test_a_dropped_batch_is_not_counted(known_length):
    rows = sequences(range(5), known_length).map(lambda row: {"x": row["length"]})
    batches = tfinput.batch(rows, lambda info: info.total_batch_num + 1, num_epochs=3, drop_remainder=True)
    assert column(batches) == [[0], [1, 2], [0, 1, 2], [0, 1, 2, 3]]


@pytest.mark.parametrize("known_length", [True, False])
def test_a_size_function_need_not_reach_past_the_last_batch(known_length):
    rows = sequences([1, 1, 1], known_length)
    assert column(tfinput.batch(rows, lambda info: tf.gather([1, 2], info.batch_num)), "length") == [
        [1],
        [1, 1],
    ]


def test_it_builds_in_a_graph_as_estimator_s():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        batches = tfinput.batch(numbers(4), lambda info: info.batch_num + 2, num_epochs=2)
        step = tf.compat.v1.data.make_one_shot_iterator(batches).get_next()
        assert [session.run(step)["x"].tolist() for _ in range(4)] == 2 * [[0, 1], [2, 3]]


def test_a_size_function_may_branch_and_epochs_may_be_endless_and_reshuffled():
    def size(info):
        if info.epoch_num < 2:
            return 20
        return 10

    batches = column(tfinput.batch(numbers(20).shuffle(20, seed=1), size, num_epochs=None).take(4))
    assert list(map(len, batches)) == [20, 20, 10, 10]
    assert sorted(batches[0]) == sorted(batches[1]) == sorted(batches[2] + batches[3]) == list(range(20))
    assert batches[0] != batches[1]


def test_a_constant_size_is_dataset_batch_itself():
    rows = numbers()
    batches = tfinput.batch(rows, 3)
    assert type(batches) is type(rows.batch(3))
    assert batches._inputs() == [rows]
    assert column(tfinput.batch(rows, 3, num_epochs=2)) == 2 * [[0, 1, 2], [3, 4, 5], [6]]


@pytest.mark.parametrize("drop_remainder", [True, False])
def test_rows_of_unknown_but_equal_shape_batch_as_in_dataset_batch(drop_remainder):
    rows = sequences([2, 2, 0, 0, 1])
    ours, theirs = tfinput.batch(rows, 2, drop_remainder=drop_remainder), rows.batch(2, drop_remainder)
    assert (ours.element_spec, ours.cardinality()) == (theirs.element_spec, theirs.cardinality())
    assert column(ours, "tokens") == column(theirs, "tokens")


def test_an_error_before_batching_is_not_swallowed():
    rows = sequences([2, 2, 3, 3]).map(lambda row: tf.ensure_shape(row["tokens"], [2])[: row["length"]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="not compatible with expected shape"):
        list(tfinput.batch(rows, 2))


def test_a_constant_size_keeps_static_shapes_and_cardinality():
    batches = tfinput.batch(
        sequences([1, 2, 3, 4, 5]), 2, drop_remainder=True, num_epochs=3, pad={"tokens": {"shape": [6]}}
    )
    assert batches.element_spec == {
        "tokens": tf.TensorSpec([2, 6], tf.int32),
        "length": tf.TensorSpec([2], tf.int32),
    }
    assert batches.cardinality() == len(list(batches)) == 6


@both_ways
def test_the_map_gets_its_columns_in_the_order_named(python):
    rows = numbers(4).map(lambda row: {**row, "z": tf.as_string(row["x"])})
    batches = tfinput.batch(
        rows, 4, per_batch_map=lambda y, x, info: (x, y), input_columns=["y", "x"], python=python
    )
    (batch,) = batches.as_numpy_iterator()
    assert {key: value.tolist() for key, value in batch.items()} == {
        "x": [0, 10, 20, 30],
        "y": [0, 1, 2, 3],
        "z": [b"0", b"1", b"2", b"3"],
    }


def test_columns_are_found_in_nested_rows_and_default_to_all_in_row_order():
    rows = numbers(2).map(lambda row: ({"y": row["y"], "x": row["x"]}, {"x": -row["x"]}))
    (named,) = tfinput.batch(
        rows, 2, per_batch_map=lambda a, b, _: (a + 1, b + 2), input_columns=["y", "1.x"]
    )
    assert tf.nest.map_structure(list, named) == ({"y": [1, 11], "x": [0, 1]}, {"x": [2, 1]})
    (every,) = tfinput.batch(rows, 2, per_batch_map=lambda y, x, label, _: (y + 1, x + 2, label + 3))
    assert tf.nest.map_structure(list, every) == ({"y": [1, 11], "x": [2, 3]}, {"x": [3, 2]})
    with pytest.raises(tfinput.ConfigError, match=r"'x', which is not a column.* 'y', '0.x', '1.x'"):
        tfinput.batch(rows, 2, pad=["x"])


def test_images_of_any_shape_are_resized_to_a_size_that_follows_the_step():
    arrays, rows = pictures([(5, 9), (8, 3), (4, 4), (7, 6), (2, 11)])

    def resize(images, info):
        side = tf.cast(4 + 2 * info.total_batch_num, tf.int32)
        return tf.image.resize(images, [side, side])

    batches = list(tfinput.batch(rows, 2, per_batch_map=resize, input_columns=[0]))
    assert [batch[1].numpy().tolist() for batch in batches] == [[0, 1], [2, 3], [4]]
    for step, (images, row_numbers) in enumerate(batches):
        expected = [tf.image.resize(arrays[number], [4 + 2 * step] * 2) for number in row_numbers]
        np.testing.assert_allclose(images, expected, atol=1e-3)


@both_ways
def test_rows_reach_the_map_unpadded_and_are_padded_after_it(python):
    arrays, rows = pictures([(5, 9), (8, 3), (1, 1)])

    def darken(images, info):
        return [image // 2 for image in images] if python else images // 2

    pad = {0: {"multiple": [4, 4, 1], "value": 255}}
    ((images, _),) = tfinput.batch(rows, 3, per_batch_map=darken, input_columns=0, pad=pad, python=python)
    expected = np.full((3, 8, 12, 3), 255)
    for place, array in zip(expected, arrays, strict=True):
        place[: array.shape[0], : array.shape[1]] = array // 2
    np.testing.assert_array_equal(images, expected)


def test_a_fixed_dimension_before_one_that_varies_stays_fixed_through_the_map():
    rows = sequences([1, 3]).map(lambda row: {"x": tf.stack([row["tokens"], -row["tokens"]])})
    batches = tfinput.batch(rows, 2, per_batch_map=lambda x, info: 2 * x, pad={"x": {"multiple": 4}})
    assert batches.element_spec["x"].shape.as_list() == [None, 2, None]
    assert column(batches) == [[[[2, 0, 0, 0], [-2, 0, 0, 0]], [[2, 4, 6, 0], [-2, -4, -6, 0]]]]


def test_python_gets_ints_and_arrays_and_may_change_a_column_s_form():
    def describe(tokens, info):
        assert type(info.batch_num) is int and all(type(row) is np.ndarray for row in tokens)
        return [f"{info.batch_num}:{row.tolist()}" for row in tokens]

    keys = {"per_batch_map": describe, "input_columns": ["tokens"], "python": True}
    batches = tfinput.batch(
        sequences([2, 0, 1]), 2, output_signature={"tokens": tf.TensorSpec([], tf.string)}, **keys
    )
    assert column(batches, "tokens") == [[b"0:[1, 2]", b"0:[]"], [b"1:[1]"]]


@pytest.mark.parametrize(
    "change", [lambda row: row / 2, lambda row: row[None], lambda row: row.astype(int) << 40]
)
def test_python_results_are_never_cast_or_reshaped_silently(change):
    batches = tfinput.batch(
        sequences([1, 1]),
        2,
        per_batch_map=lambda rows, _: list(map(change, rows)),
        input_columns="tokens",
        python=True,
    )
    with pytest.raises(
        tf.errors.OpError, match=r"column 'tokens', which is int32 \[None\].*output_signature"
    ):
        list(batches)


def test_traced_functions_leave_no_python_in_the_graph():
    def graph(python):
        batches = tfinput.batch(
            numbers(), lambda info: 2, per_batch_map=lambda x, y, _: (y, x), python=python
        )
        return batches._as_serialized_graph().numpy()

    assert b"PyFunc" not in graph(python=False)
    assert b"PyFunc" in graph(python=True)


def test_batches_are_mapped_side_by_side_and_come_out_in_order():
    finished = []

    def first_waits_for_second(x, info):
        deadline = time.monotonic() + 20
        while info.batch_num == 0 and not finished and time.monotonic() < deadline:
            time.sleep(0.01)
        finished.append(info.batch_num)
        return x

    options = tf.data.Options()
    options.threading.private_threadpool_size = 4
    batches = tfinput.batch(
        numbers(4),
        2,
        per_batch_map=first_waits_for_second,
        input_columns="x",
        python=True,
        num_parallel_calls=2,
    )
    assert column(batches.with_options(options)) == [[0, 1], [2, 3]]
    assert finished == [1, 0]


@pytest.mark.parametrize(
    ("pad", "expected"),
    [
        (True, [[1, 0, 0], [1, 2, 3]]),
        (["tokens"], [[1, 0, 0], [1, 2, 3]]),
        ({"tokens": {"shape": [5], "value": 9}}, [[1, 9, 9, 9, 9], [1, 2, 3, 9, 9]]),
        ({"tokens": {"multiple": 3}}, [[1, 0, 0], [1, 2, 3]]),
        ({"*": {"multiple": 4, "value": -1}}, [[1, -1, -1, -1], [1, 2, 3, -1]]),
        ({"tokens": {"value": 7}, "*": {"multiple": 4}}, [[1, 7, 7], [1, 2, 3]]),
    ],
)
def test_padding(pad, expected):
    (batch,) = tfinput.batch(sequences([1, 3]), 2, pad=pad).as_numpy_iterator()
    assert (batch["tokens"].tolist(), batch["length"].tolist()) == (expected, [1, 3])


def test_each_column_has_its_own_value_and_a_multiple_spares_fixed_dimensions():
    rows = sequences([1, 2]).map(
        lambda row: {
            "words": tf.as_string(row["tokens"]),
            "points": tf.ones([row["length"], 3]),
            "real": row["tokens"] > 0,
        }
    )
    pad = {
        "words": {"value": "[PAD]", "shape": [3]},
        "points": {"multiple": 4, "value": 0.5},
        "real": {"multiple": 3},
    }
    (batch,) = tfinput.batch(rows, 2, pad=pad).as_numpy_iterator()
    assert batch["words"].tolist() == [[b"1", b"[PAD]", b"[PAD]"], [b"1", b"2", b"[PAD]"]]
    assert batch["points"].tolist() == [[[1] * 3] + 3 * [[0.5] * 3], 2 * [[1] * 3] + 2 * [[0.5] * 3]]
    assert batch["real"].tolist() == [[True, False, False], [True, True, False]]


def test_ragged_and_sparse_columns_pass_through():
    ragged = tf.ragged.constant([[[1], [2, 3]], [[4]], [[5], [], [6]]])
    rows = Dataset.from_tensor_slices({"ragged": ragged, "sparse": tf.sparse.from_dense(tf.eye(3))})
    batches = list(tfinput.batch(rows.filter(lambda row: True), lambda info: 2, num_epochs=2))
    assert [batch["ragged"].to_list() for batch in batches] == 2 * [
        ragged[:2].to_list(),
        ragged[2:].to_list(),
    ]
    assert tf.sparse.to_dense(batches[1]["sparse"]).numpy().tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    "keys",
    [
        {"batch_size": 3},
        {"batch_size": lambda info: 3},
        {"batch_size": 3, "per_batch_map": lambda rows, _: rows, "input_columns": "tokens"},
        {"batch_size": 3, "per_batch_map": lambda rows, _: rows, "input_columns": "tokens", "python": True},
    ],
    ids=["constant", "function", "traced", "python"],
)
def test_unequal_rows_without_padding_name_the_column_and_both_shapes(keys):
    batches = iter(tfinput.batch(sequences([2, 2, 2, 4, 4, 3]), **keys))
    assert next(batches)["tokens"].numpy().tolist() == 3 * [[1, 2]]
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"column `tokens` differ in shape: \[4\] and \[3\]"
    ):
        next(batches)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        *(
            ({"batch_size": size}, "batch_size must be a positive integer")
            for size in (0, -1, 2.0, True, "2", None)
        ),
        ({"batch_size": lambda info: 2.5}, "batch_size must return one positive integer"),
        ({"batch_size": lambda info: None}, "batch_size must return one positive integer"),
        ({"num_epochs": 0}, "num_epochs must be a positive integer"),
        ({"num_parallel_calls": 0}, "num_parallel_calls must be a positive integer"),
        ({"per_batch_map": print, "input_columns": ["token"]}, "'token'.*The columns are 'tokens', 'length'"),
        ({"per_batch_map": print, "input_columns": ["length", "length"]}, "each once"),
        ({"input_columns": ["length"]}, "per_batch_map"),
        ({"per_batch_map": lambda a, b, info: a}, "returned 1 columns, but must return 2"),
        ({"per_batch_map": lambda a, b, info: (a, 3)}, "column 'length' as a tensor"),
        ({"per_batch_map": print, "output_signature": {"length": tf.TensorSpec([])}}, "needs python=True"),
        ({"pad": ["size"]}, "pad names 'size'.*The columns are 'tokens', 'length'"),
        ({"pad": {"tokens": 8}}, "must be a dict of shape, multiple and value"),
        ({"pad": {"tokens": {"multiples": 8}}}, "Did you mean 'multiple'"),
        ({"pad": {"tokens": {"shape": [4, 4]}}}, r"have shape \[None\], but its shape is \[4, 4\]"),
        ({"pad": {"tokens": {"value": 0.5}}}, "int32, which cannot hold the value 0.5"),
    ],
)
def test_wrong_arguments_are_refused_at_once(keys, message):
    with pytest.raises(tfinput.ConfigError, match=message):
        tfinput.batch(sequences([1, 1]), **{"batch_size": 2, **keys})


def refuse(*_):
    raise LookupError("no such colour")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"batch_size": lambda info: 1 - info.batch_num},
            "positive integer, but returned 0 for batch 1 of epoch 0",
        ),
        (
            {"batch_size": lambda info: 1.5, "python": True},
            r"batch_num=0.* must be a positive integer, not 1.5",
        ),
        (
            {"per_batch_map": lambda a, b, _: (a, b[:1])},
            "returned 1 rows of column `length`, but was given 2",
        ),
        (
            {"per_batch_map": lambda a, b, _: (a[:1], b)},
            "returned 1 rows of column `tokens`, but was given 2",
        ),
        (
            {"per_batch_map": lambda a, b, _: (a, b * 2), "python": True},
            "4 rows of column `length`, but was given 2",
        ),
        (
            {"per_batch_map": lambda a, b, _: (a, b, b), "python": True},
            "returned 3 columns, but must return 2",
        ),
        ({"pad": {"tokens": {"shape": [2]}}}, r"`tokens` reach shape \[3\], more than the \[2\]"),
        ({"per_batch_map": lambda a, b, _: (a, tf.ragged.constant(2 * [[[1], [1, 2]]]))}, "itself ragged"),
        ({"batch_size": refuse, "python": True}, "no such colour"),
        ({"per_batch_map": refuse, "python": True}, "no such colour"),
    ],
)
def test_faults_that_only_the_data_shows_are_named(keys, message):
    batches = tfinput.batch(sequences([3, 3]), **{"batch_size": 2, **keys})
    with pytest.raises(tf.errors.OpError, match=message):
        list(batches)


@pytest.mark.parametrize("keys", [{"batch_size": refuse}, {"batch_size": 2, "per_batch_map": refuse}])
def test_an_exception_while_tracing_keeps_its_message(keys):
    with pytest.raises(Exception, match="no such colour"):
        tfinput.batch(numbers(), **keys)
