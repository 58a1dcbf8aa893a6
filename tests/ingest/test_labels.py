import pytest

from tests.ingest.support import ABSENT, Sample, annotation, categories, counts
from tfinput.errors import ConfigError, DataError


def sample(folder, listed, used):
    objects = [annotation(number, category_id=id, area=1 + number) for number, id in enumerate(used)]
    return Sample(folder, categories=listed, annotations=objects)


def named(**ids):
    return [{"id": id, "name": name} for name, id in ids.items()]


@pytest.mark.parametrize(
    ("listed", "used", "contiguous", "labels", "label_map"),
    [
        ([1, 3], [3, 1], False, [3, 1], {1: 1, 3: 3}),
        ([3, 1], [3, 1], True, [2, 1], {1: 1, 3: 2}),
        ([0, 1, 5], [0, 5], False, [1, 6], {0: 1, 1: 2, 5: 6}),
        ([0, 1, 2], [2], False, [2], {1: 1, 2: 2}),
        ([0, 1, 2], [2], True, [3], {0: 1, 1: 2, 2: 3}),
        ([-1, 1], [-1, 1], False, [1, 3], {-1: 1, 1: 3}),
        ([1, 1, 2], [1, 2], False, [1, 2], {1: 1, 2: 2}),
        (["10", "9"], [10, "9", 9.0], False, [10, 9, 9], {"9": 9, "10": 10}),
        (["10", "9"], [10], True, [2], {"9": 1, "10": 2}),
        (["dog", "cat"], ["dog"], False, [2], {"cat": 1, "dog": 2}),
        (["07", 7], [7, "07"], False, [2, 1], {"07": 1, 7: 2}),
        ([], [4, 0], False, [5, 1], {0: 1, 4: 5}),
        ([], [ABSENT, ABSENT], False, [1, 1], {1: 1}),
    ],
)
def test_labels(tmp_path, listed, used, contiguous, labels, label_map):
    data = sample(tmp_path, categories(*listed), used)
    summary, [record] = data.convert(contiguous=contiguous)
    assert record["image/object/class/label"] == labels
    assert {each["id"]: each["label"] for each in data.content["categories"]} == label_map
    assert data.content["num_classes"] == max(label_map.values()) + 1
    assert ("no_categories" in counts(summary)) == (not listed)
    assert ("labels_shifted" in counts(summary)) == any(str(id) != str(to) for id, to in label_map.items())


def test_the_map_does_not_depend_on_what_is_skipped(tmp_path):
    objects = [annotation(1, category_id=0, bbox=[1]), annotation(2, category_id=1)]
    _, [record] = Sample(tmp_path, categories=categories(0, 1), annotations=objects).convert(
        skip_invalid=True
    )
    assert record["image/object/class/label"] == [2]


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (named(cat=1, dog=1), "category id 1 is both 'cat' and 'dog'"),
        ([{"name": "cat"}], r"categories\[0\] has the id None"),
        (categories(1, 2**24 + 1), "--contiguous"),
    ],
)
def test_unusable_categories(tmp_path, listed, message):
    with pytest.raises(DataError, match=message):
        sample(tmp_path, listed, [1]).convert(skip_invalid=True)


def test_a_name_loses_the_spaces_around_it_and_an_empty_one_is_the_id(tmp_path):
    summary = sample(tmp_path, named(**{" cat ": 1, "": 2}), [1]).check()
    assert [each.name for each in summary.categories] == ["cat", "2"]


def test_splits_share_a_map_by_name(tmp_path):
    train = sample(tmp_path / "train", named(ant=0, bee=1, cat=2), [0, 1, 2])
    train.convert()
    val = sample(tmp_path / "val", named(cat=0, bee=1, unused=5), [0, 1])
    _, [record] = val.convert(labels_from=train.manifest)
    assert record["image/object/class/label"] == [3, 2]
    assert val.content["num_classes"] == 4
    found = [(each["id"], each["label"], each["name"]) for each in val.content["categories"]]
    assert found == [("ant", 1, "ant"), (1, 2, "bee"), (0, 3, "cat")]

    with pytest.raises(DataError, match=r"category 1 \('dog'\), which matches no one class"):
        sample(tmp_path / "test", named(dog=1), [1]).convert(labels_from=train.manifest)
    with pytest.raises(DataError, match="not a readable manifest"):
        val.check(labels_from=train.annotations)
    with pytest.raises(ConfigError, match="only one"):
        val.check(labels_from=train.manifest, contiguous=True)
