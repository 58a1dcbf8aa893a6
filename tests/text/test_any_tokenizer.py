"""`tokenizer:` with a tokenizer.json, and the cache of token ids."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.text.hub import MODELS, encoded, library, model_folder
from tests.text.samples import VOCABULARY, write_tokenizer
from tests.text.test_pairs import batches_of
from tfinput.sources.tokens.rows import TokenRows
from tfinput.sources.tokens.writer import Array, Contents
from tfinput.text.pairs import task as pairs_task

TEXTS = [
    "The ferry leaves early.",
    "  Çok güzel,\tİzmir'de 北京 😀 ",
    "a <s> b </s> <mask> [SEP] <|endoftext|> c",
    "naïve\x00 1234567 co-operation\r\n\r\nagain",
    "word " * 90,
    "x",
]
# (end, pad, mask)
TOKENS = {
    "bert": ("[SEP]", "[PAD]", "[MASK]"),
    "roberta": ("</s>", "<pad>", "<mask>"),
    "xlm-r": ("</s>", "<pad>", "<mask>"),
    "t5": ("</s>", "<pad>", None),
    "gpt2": ("<|endoftext|>", "<|endoftext|>", None),
    "smollm2": ("<|im_end|>", "<|im_end|>", None),
}


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def unpadded(batch, key="token_ids"):
    return [row[mask > 0].tolist() for row, mask in zip(batch[key], batch["padding_mask"], strict=True)]


@pytest.mark.integration
@pytest.mark.parametrize("model", MODELS)
def test_real_tokenizers_give_the_librarys_ids_in_every_task(write, model):
    folder = model_folder(model)
    whole, keys = library(folder), {"tokenizer": folder, "layout": "keras_hub", "keep_special_tokens": True}
    end, pad, mask = (token and whole.token_to_id(token) for token in TOKENS[model])

    pairs = [(a, b) for a in TEXTS for b in [*TEXTS, ""]]
    path = write("a.jsonl", jsonl({"text_a": a, "text_b": b} for a, b in pairs))
    input_fn = tfinput.load(keys, task="pairs", files=path, max_len=24, batch_size=len(pairs))
    [batch] = batches_of(input_fn("predict"))
    expected = library(folder, 24).encode_batch([(a, b) if b else a for a, b in pairs])
    assert unpadded(batch) == [each.ids for each in expected]
    assert unpadded(batch, "segment_ids") == [each.type_ids for each in expected]
    assert set(batch["token_ids"][batch["padding_mask"] == 0]) == {pad}
    assert input_fn.task.tokenizer.mask_id == mask

    path = write("b.jsonl", jsonl({"text": text} for text in TEXTS))
    input_fn = tfinput.load(
        keys, task="language_model", files=path, max_len=128, batch_size=6, packing="none"
    )
    [(batch, _)] = batches_of(input_fn("eval"))
    assert unpadded(batch) == [ids + [end] * ("2" in model) for ids in encoded(whole, TEXTS)]

    words = ["Unbelievably", "Ayşe", "left", "Iğdır", "today"]
    path = write("c.jsonl", jsonl([{"words": words, "tags": [0, 1, 2, 3, 4]}]))
    [(batch, labels)] = batches_of(
        tfinput.load(keys, task="tagging", files=path, max_len=64, batch_size=1)("eval")
    )
    space = " " * (model in ("roberta", "gpt2", "smollm2"))
    assert unpadded(batch) == encoded(whole, [space + " ".join(words)])
    firsts = batch["token_ids"][labels["target_weights"] > 0].tolist()
    assert firsts == [ids[0] for ids in encoded(whole, [space + word for word in words], marks=False)]


@pytest.fixture
def stored_config(pairs_config, samples):
    return {
        **pairs_config,
        "vocab_path": None,
        "do_lower_case": False,
        "tokenizer": samples / "bert",
        "max_len": 64,
    }


@pytest.mark.parametrize(
    ("mode", "keys"),
    [
        ("train", {"token_budget": 300, "batch_multiple": 2, "num_epochs": 1}),
        ("eval", {"learning_strategy": "pairwise", "pad_multiple": 5, "layout": "keras_hub"}),
    ],
    ids=["budget", "pairwise"],
)
def test_a_tokenizer_json_gives_the_stream_of_its_vocab_txt(pairs_config, stored_config, mode, keys):
    if "learning_strategy" in keys:
        keys = {**keys, "columns": {**pairs_config["columns"], "#1 ID": "qid", "#2 ID": "text_b_neg"}}
    ours, theirs = tfinput.load(stored_config, **keys), tfinput.load(pairs_config, max_len=64, **keys)
    assert ours(mode).element_spec == theirs(mode).element_spec
    np.testing.assert_equal(batches_of(ours(mode)), batches_of(theirs(mode)))
    assert ours.splits.bound(mode).vocabularies == theirs.splits.bound(mode).vocabularies


def test_special_tokens_come_from_keys_then_configs_and_pad_falls_back_on_end(tmp_path, stored_config):
    def ids(config, **keys):
        folder = write_tokenizer(tmp_path, config, added_tokens=[], post_processor=None)
        tokenizer = tfinput.load(stored_config, tokenizer=folder / "tokenizer.json", **keys).task.tokenizer
        return [each and VOCABULARY[each] for each in (tokenizer.end_id, tokenizer.pad_id, tokenizer.mask_id)]

    assert ids({"eos_token": {"content": "!"}, "pad_token": None}) == ["!", "!", None]
    assert ids({"eos_token_id": [VOCABULARY.index("?"), 1], "mask_token": "#"}, pad_token="0") == [
        "?",
        "0",
        "#",
    ]
    assert ids({"eos_token": "!"}, end_token="z", mask_token="y") == ["z", "z", "y"]
    with pytest.raises(tfinput.ConfigError, match="Set end_token or pad_token"):
        ids({})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tokenizer": "gpt2"}, "There is no gpt2.*hf download"),
        ({"tokenizer": __file__}, "as a JSON object.*vocab_path"),
        ({"tokenizer": "wordpiece"}, "set tokenizer to a tokenizer.json"),
        ({"vocab_path": "vocab.txt"}, "Keep one"),
        ({"pad_token": "<pad>"}, "pad_token is '<pad>', which .* lacks"),
        ({"max_len": 4}, "at least 5"),
    ],
)
def test_wrong_keys(stored_config, keys, message):
    with pytest.raises((tfinput.ConfigError, tfinput.DataError), match=message):
        tfinput.load(stored_config, **keys)


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """An empty cache, and a list with an entry for each build in it."""
    monkeypatch.setenv("TFINPUT_CACHE", str(tmp_path / "cache"))
    calls, write_pairs = [], pairs_task.write_pairs
    monkeypatch.setattr(
        pairs_task, "write_pairs", lambda *given, **keys: calls.append(write_pairs(*given, **keys))
    )
    return calls


def test_the_cache_follows_the_data_the_tokenizer_and_the_settings(stored_config, write, builds, tmp_path):
    def first_row(**keys):
        config = {**stored_config, "files": path, "columns": {}, "tokenizer": tmp_path / "model", **keys}
        source = tfinput.load(config).splits.source("train")
        return int(source.lengths("length")[0]), int(source.array("label")[0]), len(builds)

    write_tokenizer(tmp_path / "model", {})
    path = write("a.tsv", "label\ttext_a\n1\tferry ferry ferry ferry\n")
    assert first_row() == first_row(seed=3, batch_size=2, layout="keras_hub") == (6, 1, 1)
    assert first_row(max_len=5) == (5, 1, 2)
    assert first_row(label_map={"1": 7}) == (6, 7, 3)
    write_tokenizer(tmp_path / "model", {}, post_processor=None)
    assert first_row() == (4, 1, 4)
    write("a.tsv", "label\ttext_a\n0\tferry\n")
    assert first_row() == (1, 0, 5)
    for ids in (tmp_path / "cache").glob("tokens/*/ids.bin"):
        ids.write_bytes(bytes(ids.stat().st_size))
    assert first_row() == first_row() == (1, 0, 6)


def test_workers_that_start_together_build_once(stored_config, builds):
    workers = [tfinput.load(stored_config) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda worker: worker.steps("train"), workers)) == [50] * 4
    assert len(builds) == 1


def test_a_cached_run_repeats_the_warnings_of_the_build(stored_config, write, builds):
    keys = {"files": write("a.tsv", "label\ttext_a\n1\ta\nx\tb\n"), "columns": {}, "skip_bad_rows": True}
    for input_fn in tfinput.load(stored_config, **keys), tfinput.load(stored_config, **keys):
        with pytest.warns(UserWarning, match="skipped 1 bad row, first line 3"):
            input_fn.steps("train")
        assert (input_fn.skipped_rows, len(builds)) == ({"train": 1}, 1)


def test_a_failed_build_leaves_nothing_and_an_unwritable_cache_says_so(
    stored_config, write, builds, tmp_path
):
    with pytest.raises(tfinput.DataError, match="line 2 has no label"):
        tfinput.load(stored_config, files=write("a.tsv", "label\ttext_a\n\ta\n"), columns={}).steps()
    assert not [path for path in (tmp_path / "cache/tokens").iterdir() if path.is_dir()]
    shutil.rmtree(tmp_path / "cache")
    write("cache", "a file")
    with pytest.raises(tfinput.DataError, match="Set TFINPUT_CACHE"):
        tfinput.load(stored_config).steps()


_KILLED = """
import json, os, signal, sys, tfinput
from tfinput.sources.tokens.writer import RowWriter
add_rows = RowWriter.add_rows
RowWriter.add_rows = lambda *given: (add_rows(*given), os.kill(os.getpid(), signal.SIGKILL))
tfinput.load(json.loads(sys.argv[1])).steps()
"""


@pytest.mark.integration
def test_a_killed_build_does_not_pass_for_finished(stored_config, builds, tmp_path):
    killed = subprocess.run([sys.executable, "-c", _KILLED, json.dumps(stored_config, default=os.fspath)])
    assert killed.returncode == -signal.SIGKILL and list(tmp_path.glob("cache/tokens/*.partial/ids.bin"))
    assert tfinput.load(stored_config).steps() == 50
    assert len(builds) == 1 and not list(tmp_path.glob("cache/tokens/*.partial"))


@pytest.mark.parametrize("task", ["pairs", "language_model", "tagging"])
def test_a_graph_builds_the_cache_and_reads_it_with_no_stateful_op(stored_config, samples, builds, task):
    own = {"pairs": {}, "tagging": {"files": samples / "ner/dev.conll", "columns": {}}}
    keys = own.get(task, {"files": samples / "corpus/dev.jsonl", "columns": {}, "objective": "masked"})
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        dataset = tfinput.load(stored_config, task=task, **keys)("train")
        functions = graph.as_graph_def().library.function
        iterator = tf.compat.v1.data.make_initializable_iterator(dataset)
        session.run(iterator.initializer)
        features, _ = session.run(iterator.get_next())
    assert (features["token_ids"][:, 0] == VOCABULARY.index("[CLS]")).all()
    ops = {node.op for function in functions for node in function.node_def}
    assert {op for op in ops if graph.op_def_for_type(op).is_stateful} <= {"TensorSliceDataset", "Assert"}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory in Linux's unit")
def test_reading_rows_does_not_load_their_file(tmp_path):
    def peak_gigabytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20

    with open(tmp_path / "ids.bin", "wb") as file:
        file.truncate(2**32)
    contents, before = Contents([2**29], {"ids": Array("int64", [2**29])}), peak_gigabytes()
    fetch = TokenRows(["a.txt"], tmp_path, contents).reader().fetch
    [rows] = tf.data.Dataset.range(2**29 - 2, 2**29).batch(2).map(fetch).as_numpy_iterator()
    assert rows["ids"].tolist() == [0, 0] and peak_gigabytes() < before + 1
