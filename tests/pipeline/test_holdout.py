"""A holdout's sides depend on each example alone, in every kind of file."""

import json
import random
import warnings

import pytest
import tensorflow as tf

import tfinput
from tfinput.sources.holdout import Side, text_key


def number_of(record, mode, seed):
    if not isinstance(record, dict):
        record = tf.io.parse_single_example(record, {"id": tf.io.FixedLenFeature([], tf.string)})
    text = record["id"] if "id" in record else tf.strings.regex_replace(record["path"], r".*/(\d+)_.*", r"\1")
    return {"number": tf.strings.to_number(text, tf.int64)}, {}


def write(kind, folder, numbers):
    """Examples n and n + 1000 have the same content. Five neighbours have one patient."""
    folder.mkdir()
    rows = [{"id": str(n), "text": f"text {n % 1000}", "patient_id": f"patient{n // 5}"} for n in numbers]
    if kind == "raw":
        for row in rows:
            (folder / f"{row['id']}_{row['patient_id']}.bin").write_text(row["text"])
        return {"files": str(folder / "*.bin"), "file_format": "raw"}
    if kind == "table":
        (folder / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return {"files": str(folder / "a.jsonl")}
    with tf.io.TFRecordWriter(str(folder / "a.tfrecord")) as writer:
        for row in rows:
            example = tf.train.Example()
            for key, value in random.sample(list(row.items()), len(row)):
                example.features.feature[key].bytes_list.value.append(value.encode())
            writer.write(example.SerializeToString())
    return {"files": str(folder / "a.tfrecord")}


def numbers_in(dataset):
    batches = [batch[0] if isinstance(batch, tuple) else batch for batch in dataset]
    return sorted(int(n) for batch in batches for n in batch["number"][batch["valid"] > 0])


def load(**keys):
    return tfinput.load({"task": number_of, "batch_size": 64, "num_epochs": 1, "holdout": 0.25, **keys})


@pytest.mark.parametrize("kind", ["raw", "table", "records"])
def test_sides_are_apart_and_stay_as_data_grows(tmp_path, kind):
    first = load(**write(kind, tmp_path / "first", range(200)))
    train, held = numbers_in(first("train")), numbers_in(first("eval"))
    assert sorted(train + held) == list(range(200)) and 30 < len(held) < 70
    assert f"Records for eval: {len(held)}" in first.describe("eval")

    grown = random.Random(0).sample([*range(300), *range(1000, 1200)], 500)
    later = numbers_in(load(**write(kind, tmp_path / "later", grown), seed=5)("predict"))
    assert [n for n in later if n < 200] == [n - 1000 for n in later if n >= 1000] == held


@pytest.mark.parametrize(
    ("kind", "by"), [("raw", r"patient\d+"), ("table", "patient_id"), ("records", "patient_id")]
)
def test_holdout_by_keeps_groups_together(tmp_path, kind, by):
    keys = write(kind, tmp_path / "data", range(200))
    held = numbers_in(load(**keys, holdout_by=by)("eval"))
    assert held == [n for n in range(200) if n // 5 * 5 in held] and 15 < len(held) < 90
    # A patient has one side in every kind of file.
    sides = Side(0.25, by, held_out=True).keeps(b"patient%d" % (n // 5) for n in range(200))
    assert held == sides.nonzero()[0].tolist()
    with pytest.raises(ValueError, match="clinic"):
        load(**keys, holdout_by="clinic").steps("eval")


def test_roboflow_copies_and_folders_of_patients_share_a_key():
    side = Side(0.5, None, held_out=True)
    copies = ["a/cat_jpg.rf.0a1b.jpg", "b/cat_jpg.rf.77ff.jpg", "a/dog_jpg.rf.0a1b.jpg", "a/cat.jpg"]
    first, second, other, plain = map(side.name_key, copies)
    assert first == second != other and plain is None
    side = Side(0.5, r"p(\d+)", held_out=True)
    assert side.name_key("/tmp1/p7/a.png") == side.name_key("/tmp2/p7/b.png") == side.name_key("p7_c.png")


def test_a_text_has_one_key_as_words_and_as_half_of_no_pair():
    assert text_key(["a  cat", ""]) == text_key([["a", "cat"]]) != text_key(["a", "cat"])


def test_the_sides_of_known_keys_never_change():
    kept = Side(0.5, None, held_out=True).keeps(b"%d" % n for n in range(16))
    assert "".join(map(str, kept.astype(int))) == "1111001001000010"


def test_a_task_that_trains_on_another_tasks_holdout_is_refused(tmp_path):
    keys = write("records", tmp_path / "data", range(100))
    mixture = tfinput.mix({"a": load(**keys), "b": load(**keys, holdout=None)})
    mixture("train")
    with pytest.raises(tfinput.DataError, match="of task 'a' are in the training data of task 'b'"):
        mixture("eval")


def test_data_sets_mixed_by_example_evaluate_on_the_main_holdout(tmp_path):
    a, b = (load(**write("records", tmp_path / str(n), range(n, n + 100))) for n in (0, 100))
    joined = tfinput.mix({"a": a, "b": b}, mix_by="example", num_epochs=3)
    trained, held = numbers_in(joined("train")), numbers_in(joined("eval"))
    assert held == numbers_in(a("eval"))
    assert set(trained) == set(range(200)) - {*held, *numbers_in(b("eval"))}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"files": {"train": "a", "eval": "b"}}, "files.eval gives it other data"),
        ({"files": "a", "splits": {"eval": "val"}}, "splits.eval gives it other data"),
        ({"files": "a", "holdout": None, "holdout_by": "x"}, "holdout_by needs holdout"),
        ({"files": "a", "holdout": 20}, "less than 1"),
        ({"files": __file__, "splits": {"train": "x"}}, "has no splits of its own"),
    ],
)
def test_keys_that_contradict_each_other_are_refused(keys, message):
    with pytest.raises(tfinput.ConfigError, match=message):
        load(**keys).steps()


def test_a_class_that_a_side_lacks_is_named():
    side = Side(0.2, None, held_out=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        side.report_missing([])
    with pytest.warns(UserWarning, match="leaves training with no example of 'yak'"):
        side.report_missing(["yak"])


def test_a_mixture_weighs_its_tasks_by_their_training_sides(tmp_path):
    a, b = (write("table" if n else "records", tmp_path / str(n), range(n, n + 100)) for n in (0, 100))
    tasks = {"a": load(**a, holdout=0.5), "b": load(**b, holdout=None)}
    trained = len(numbers_in(tasks["a"]("train")))
    assert tfinput.mix(tasks, temperature=1).shares()[0].share == pytest.approx(trained / (trained + 100))
