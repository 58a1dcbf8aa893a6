import pytest

import tfinput
from tests.pipeline import numbered

BASE = {"task": "detection", "files": "absent-*", "batch_size": 2}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"batchsize": 2}, "unknown key 'batchsize'. Did you mean 'batch_size'"),
        ({"files": {"trian": "x"}}, "files: unknown key 'trian'. Did you mean 'train'"),
        ({"task": "detect"}, "Did you mean 'detection'"),
        ({"task": None}, "'task' must be one of"),
        ({"batch_size": 0}, "batch_size.* greater than 0"),
        ({"batch_size": True}, "batch_size: should be a number"),
        ({"batch_size": {5: 2}}, "starts at step 0"),
        ({"min_level": 7}, r"min_level \(7\) is above max_level"),
        ({"rpn_negative_overlap": 0.8}, "is above rpn_positive_overlap"),
        ({"scale_range": [2, 1]}, r"\[low, high\]"),
        ({"group_by_orientation": True, "image_size": [64, 64]}, "not wider than high"),
        ({"batch_size": 10**9}, "batch_size.* less than or equal to 100000000"),
        ({"parallelism": 10**6}, "parallelism.* less than or equal to 100000"),
        ({"num_epochs": 10**18}, "num_epochs.* less than"),
        ({"noise_stddev": float("nan")}, "noise_stddev"),
    ],
)
def test_a_wrong_key_is_named(keys, message):
    with pytest.raises(tfinput.ConfigError, match=message):
        tfinput.load(BASE, **keys)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_file_loads_and_keywords_override_it(tmp_path, encoding):
    text = (
        "task: Detection\r\nfiles: données-*\r\nseed: 3\r\nbatch_size: 2\r\nrepeat_factor_threshold: 1e-3\r\n"
    )
    (tmp_path / "a.yaml").write_bytes(text.encode(encoding))
    config = tfinput.load(tmp_path / "a.yaml", seed=4).config
    assert (config.files.train, config.seed, config.repeat_factor_threshold) == (["données-*"], 4, 0.001)


def aliases(form):
    """Returns YAML whose every value is `form` around an alias of the one before."""
    return "a0: &a0 {k: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {form.format(f'*a{n}')}\n" for n in range(20))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", r"(?s)'seed' is set twice.*line 2"),
        ("a: [", "not valid YAML"),
        ("a: 1\nb:\xa02\nc: 3", "Line 2 has a no-break space"),
        ("- 1", "keys and values"),
        ("seed: 2024-13-45", r"(?s)no valid timestamp.*line 1"),
        ("seed: !!int x", "no valid int"),
        pytest.param("a: " + "[" * 10**5, "nests more than 50 levels", id="deep"),
        ("tasks: &own {a: *own}", "an alias refers to the value that it is part of"),
        pytest.param(aliases("[{0}, {0}, {0}, {0}]"), "aliases expand to over 1,000,000", id="multiplied"),
        pytest.param(aliases("{{<<: [{0}, {0}, {0}]}}"), "aliases expand", id="merged"),
        pytest.param(aliases("[[[{0}]]]"), "or 50 levels", id="stacked"),
    ],
)
def test_a_bad_config_file_is_named(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(tfinput.ConfigError, match=message):
        tfinput.load(tmp_path / "a.yaml")


def test_what_no_stream_can_hold_is_refused(tmp_path):
    files = numbered.write(tmp_path, [100])
    with pytest.raises(tfinput.ConfigError, match="epochs are more than the 2\\^62 rows"):
        numbered.load(files, num_epochs=10**17)()
    with pytest.raises(tfinput.ConfigError, match="A batch of 1,000,000,000 rows"):
        numbered.load(files)(params={"batch_size": 10**9})
    with pytest.raises(tfinput.ConfigError, match=r"start_step .* lies past"):
        numbered.load(files)(start_step=2**61)
    assert numbered.load(files, num_epochs=10**15)().cardinality() == 25 * 10**15
    (tmp_path / "x-00000-of-20240101.tfrecord").touch()
    with pytest.raises(tfinput.ConfigError, match="promises 20,240,101 shards"):
        numbered.load(tmp_path / "x-*")()


def test_every_public_name_resolves():
    assert [getattr(tfinput, name).__name__ for name in tfinput.__all__] == tfinput.__all__
