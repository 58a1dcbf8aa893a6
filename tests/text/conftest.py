import pytest

from tests.text.samples import write_samples


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    write_samples(folder)
    return folder / "data"


@pytest.fixture(scope="session")
def pairs_config(samples):
    return {
        "task": "pairs",
        "files": {mode: samples / f"mrpc/{name}.tsv" for mode, name in _SPLITS.items()},
        "columns": {"Quality": "label", "#1 String": "text_a", "#2 String": "text_b"},
        "vocab_path": samples / "bert/vocab.txt",
        "do_lower_case": True,
        "max_len": 48,
        "batch_size": 8,
    }


@pytest.fixture
def write(tmp_path):
    """Writes text as UTF-8, or bytes as they are, and returns the path."""

    def write_file(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write_file


_SPLITS = {"train": "train", "eval": "dev", "predict": "test"}
