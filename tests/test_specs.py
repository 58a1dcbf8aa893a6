"""What a bound task declares is what its dataset gives."""

import pytest

import tfinput
from tests.released import cases
from tests.released.cases import JITTER, MASKS, ORIENTED, RETINANET, TAGS
from tests.released.data import write_all
from tfinput.pipeline.input_fn import Request
from tfinput.tensors import visible

CONFIGS = {
    "masks": cases.detection(**MASKS, **JITTER, eval_targets=True, visualize_images_summary=True),
    "turned": cases.detection(**ORIENTED, dtype="bfloat16"),
    "turned and dense": cases.detection(group_by_orientation=True, **RETINANET),
    "pairs": cases.pairs(pad_to="max_len"),
    "pairwise": cases.pairs(learning_strategy="pairwise", layout="keras_hub", length_buckets=2),
    "documents": cases.documents(),
    "tags": cases.documents(**TAGS),
    "own": cases.own(batch_size={0: 2, 5: 4}),
}


def assert_declared(input_fn, mode, dataset=None):
    """A test that has built the mode's `dataset` passes it, since building one takes a second or more."""
    features, labels = (input_fn.batches(Request(mode)) if dataset is None else dataset).element_spec
    features = {key: spec for key, spec in features.items() if key != "valid"}
    declared = input_fn.splits.bound(mode).spec(next(iter(features.values())).shape[0])
    assert (declared[0], {} if mode == "predict" else visible(declared[1])) == (features, visible(labels))
    if mode == "train":
        without_files = input_fn.training_features(None)
        assert {key: spec.shape[1:].as_list() for key, spec in without_files.items()} == {
            key: spec.shape[1:].as_list() for key, spec in features.items()
        }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("specs")
    write_all(folder)
    return folder


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:.*max_num_instances")
@pytest.mark.parametrize("name", CONFIGS)
def test_the_declared_spec_is_the_dataset_s(folder, monkeypatch, name):
    monkeypatch.chdir(folder)
    input_fn = tfinput.load(CONFIGS[name])
    for mode in ("train", "eval", "predict"):
        assert_declared(input_fn, mode)
