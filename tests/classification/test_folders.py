import collections

import numpy as np
import pytest

from tests.classification.photos import colours_of, labelled, load, photo, seen, write_folder
from tests.test_specs import assert_declared
from tfinput import ConfigError, DataError


@pytest.fixture
def root(tmp_path):
    write_folder(tmp_path / "train", {"red": 5, "blue": 2, "green": 5})
    write_folder(tmp_path / "Validation", {"red": 2, "green": 3}, first=10)
    (tmp_path / "test").mkdir()
    (tmp_path / "test" / "7.png").write_bytes(photo("blue"))
    return tmp_path


def test_classes_are_the_sorted_names_in_every_split(root):
    for stray in (
        "train/red/notes.txt",
        "train/red/._red0.png",
        "train/__MACOSX/a.png",
        "train/cover.png",
        "README",
    ):
        (root / stray).parent.mkdir(exist_ok=True)
        (root / stray).write_bytes(b"no image")
    (root / "train" / "empty").mkdir()
    (root / "train" / "red" / "up").symlink_to(root / "train")
    input_fn = load(root)
    assert input_fn.class_names == {0: "blue", 1: "green", 2: "red"} and input_fn.num_classes == 3
    assert collections.Counter(seen(input_fn, "train")) == {
        ("red",) * 2: 5,
        ("blue",) * 2: 2,
        ("green",) * 2: 5,
    }
    assert seen(input_fn) == [("green", "green")] * 3 + [("red", "red")] * 2
    for mode in ("train", "eval"):
        assert_declared(input_fn, mode)
    [features] = input_fn("predict")
    assert colours_of(features["images"])[0] == "blue" and input_fn.file_names() == {7: "7.png"}
    assert features["source_ids"][0] == 7 and np.sum(features["valid"]) == 1


def test_a_class_may_be_named_train(tmp_path):
    write_folder(tmp_path, {("train", "red"): 2, ("car", "blue"): 1, ("car/old", "green"): 1})
    assert labelled(load(tmp_path)) == {
        "car/blue0.png": ["car"],
        "car/old/green0.png": ["car"],
        "train/red0.png": ["train"],
        "train/red1.png": ["train"],
    }


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ([""], "lie in it directly, and have no label"),
        (["train", "test"], "lie in it directly, and have no label"),
        (["data/a", "data/b"], "holds one folder, of more folders"),
        (["seg_train/a", "seg_train/b", "seg_test/a"], "no split named train, only seg_test, seg_train"),
    ],
)
def test_folders_that_are_no_classes_are_refused(tmp_path, folders, message):
    write_folder(tmp_path, {(name, "red"): 2 for name in folders})
    with pytest.raises(DataError, match=message):
        load(tmp_path).steps("train")


def test_evaluation_never_falls_on_training(root):
    input_fn = load(root / "train")
    input_fn("train")
    with pytest.raises(DataError, match="12 of the 12 evaluation records are in the training data"):
        input_fn("eval")
    with pytest.raises(ConfigError, match="have no labels"):
        load(f"{root}/train/*/*.png").steps("train")
