import hashlib
import json

import pytest
import tensorflow as tf

import tfinput
from tests.pipeline import numbered
from tfinput.ingest.convert import convert


def length(record, mode, seed):
    return {"length": tf.strings.length(tf.nest.flatten(record)[0])}, {}


def load(files, **keys):
    return tfinput.load({"task": length, "files": files, "batch_size": 2, **keys})


def both(input_fn):
    return input_fn("train"), input_fn("eval")


def images(path, numbers, digest=lambda number: hashlib.sha256(b"%d" % number).hexdigest()):
    """Writes another converter's records, of which only the digests matter."""
    with tf.io.TFRecordWriter(str(path)) as writer:
        for number in numbers:
            example = tf.train.Example()
            example.features.feature["image/key/sha256"].bytes_list.value.append(digest(number).encode())
            writer.write(example.SerializeToString())
    return path


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    numbered.write(folder, [5, 3, 400])
    return sorted(folder.iterdir())


@pytest.mark.parametrize(("first", "second"), [("train", "eval"), ("eval", "train")])
def test_one_pattern_serves_one_mode_and_whatever_does_not_train_or_evaluate(shards, first, second):
    input_fn = load(shards[0])
    input_fn(first)
    input_fn("predict")
    input_fn.preview(mode=second)
    assert input_fn.steps(second) == 3
    for ask in input_fn, input_fn.for_keras:
        with pytest.raises(
            tfinput.DataError, match=r"^5 of the 5 .* both read .*files: \{train.*allow_overlap"
        ):
            ask(second)
    input_fn(first)


def test_a_file_in_both_splits_is_refused_by_any_path_and_however_small(shards, tmp_path):
    (tmp_path / "link").symlink_to(shards[1])
    files = {"train": shards[:2], "eval": [shards[2], tmp_path / "link"]}
    with pytest.raises(tfinput.DataError, match=r"^3 of the 403 .* both read .*link\."):
        both(load(files))
    both(load(files, allow_overlap=True))
    both(load({**files, "eval": shards[2]}))


def test_a_table_that_the_training_pattern_also_matches_is_refused(tmp_path):
    (tmp_path / "train.csv").write_text("text_a,label\ncat,1\n")
    (tmp_path / "dev.csv").write_text("text_a,label\ndog,0\n")
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncat\ndog\n")
    files = {"train": tmp_path / "*.csv", "eval": tmp_path / "dev.csv"}
    documents = tfinput.Documents().input("text_a", "bow").output("label", "label")
    pairs = load(files, task="pairs", vocab_path=tmp_path / "vocab.txt", do_lower_case=True, max_len=8)
    for input_fn in pairs, documents.build(files):
        input_fn("eval")  # The dictionaries are fitted on the training files.
        with pytest.raises(tfinput.DataError, match=r"^1 of the 1 .* both read .*dev\.csv"):
            input_fn("train")


@pytest.mark.parametrize("listed", [True, False])
def test_images_that_were_converted_for_both_splits_are_refused(drawn, tmp_path, listed):
    convert(drawn / "annotations.json", drawn / "images", tmp_path / "val")
    if not listed:
        manifest = json.loads((tmp_path / "val.manifest.json").read_text())
        manifest["content"]["images"].pop("digests")
        (tmp_path / "val.manifest.json").write_text(json.dumps(manifest))
    second_shard = next(drawn.glob("train-00001-*"))
    shared = len(list(tf.data.TFRecordDataset(str(second_shard))))
    message = f"^{shared} of the 22 .* same images, and the first is record \\d+ of .*val-"
    with pytest.raises(tfinput.DataError, match=message):
        both(load({"train": second_shard, "eval": tmp_path / "val"}))


def test_stray_repeats_are_counted_and_one_percent_is_refused(tmp_path):
    train = images(tmp_path / "train", range(1000, 1010))
    with pytest.warns(UserWarning, match="^1 of the 101 .* the first is record 100 of"):
        both(load({"train": train, "eval": images(tmp_path / "stray", [*range(100), 1003])}))
    with pytest.raises(tfinput.DataError, match=r"^1 of the 100 "):
        both(load({"train": train, "eval": images(tmp_path / "leak", [*range(99), 1003])}))


def test_a_key_that_holds_no_digest_makes_no_overlap(tmp_path):
    both(load({mode: images(tmp_path / mode, range(3), lambda number: "none") for mode in ("train", "eval")}))


def test_a_stray_raw_file_is_only_counted(tmp_path):
    for number in range(102):
        (tmp_path / f"{number}.bin").write_text("x")
    with pytest.warns(UserWarning, match="^1 of the 102 "):
        both(load({"train": tmp_path / "7.bin", "eval": tmp_path / "*.bin"}, file_format="raw"))


def mixed(shards, weight=1, **keys):
    """Task a evaluates on the shard that task b trains on."""
    a = {"task": length, "files": {"train": shards[0], "eval": shards[1]}}
    b = {"task": length, "files": shards[1], "weight": weight}
    return tfinput.load(task="mixture", tasks={"a": a, "b": b}, batch_size=2, **keys)


def test_in_a_mixture_no_task_is_evaluated_on_what_any_task_trains_on(shards):
    message = "^3 of the 3 evaluation records of task 'a' are in the training data of task 'b'"
    with pytest.raises(tfinput.DataError, match=message):
        both(mixed(shards))
    mixture = mixed(shards)
    assert mixture.element_spec
    mixture.evaluating(None)("eval")
    with pytest.raises(tfinput.DataError, match=message):
        mixture("train")
    mixture = mixed(shards)
    mixture("train")
    with pytest.raises(tfinput.DataError, match="training data of task 'b'"):
        mixture.tasks["b"]("eval")
    with pytest.raises(tfinput.DataError, match=r"^3 of the 3 "):
        both(mixed(shards, mix_by="example"))


@pytest.mark.parametrize("keys", [{"weight": 0}, {"allow_overlap": True}])
@pytest.mark.parametrize("mix_by", ["batch", "example"])
def test_a_task_without_weight_trains_on_nothing_and_the_key_passes_down(shards, mix_by, keys):
    _, evaluation = both(mixed(shards, mix_by=mix_by, **keys))
    assert evaluation.cardinality() == 2


def test_a_plain_dataset_is_one_split():
    tasks = {"plain": tf.data.Dataset.range(4).batch(2).map(lambda x: {"x": x})}
    with pytest.raises(tfinput.DataError, match=r"'plain' is one dataset.*allow_overlap=True"):
        both(tfinput.mix(tasks))
    both(tfinput.mix(tasks, allow_overlap=True))
