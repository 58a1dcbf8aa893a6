import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.commands import ROOT
from tests.ingest.support import (
    Sample,
    annotation,
    categories,
    encoded,
    image,
    labels_by_name,
    picture,
    read_records,
    write_files,
)
from tests.pipeline.test_cache import end_job
from tfinput.conversion import records
from tfinput.conversion.messages import in_config_terms
from tfinput.conversion.options import ConversionOptions
from tfinput.errors import ConfigError, DataError
from tfinput.image.options import ImageOptions
from tfinput.ingest.report import Kind
from tfinput.settings import validate
from tfinput.sources.splits import WantedSplit

BOX = " 0.5 0.5 0.2 0.2"


def xml(name):
    box = "<xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>20</ymax>"
    return f"<annotation><object><name>{name}</name><bndbox>{box}</bndbox></object></annotation>"


def labelme(image, name):
    shape = {"label": name, "points": [[1, 2], [30, 20]], "shape_type": "rectangle"}
    return json.dumps({"shapes": [shape], "imagePath": f"../shots/{image}.jpg"})


def coco(name, category):
    objects = [annotation(category_id=category)]
    return json.dumps(
        {"images": [image(file_name=name)], "annotations": objects, "categories": categories(1, 2)}
    )


YOLO = {
    "data.yaml": "train: images/train\nval: images/val\ntest: images/test\nnames: [cat, dog]",
    **{f"images/{name}.jpg": None for name in ("train/a", "val/b", "test/c")},
    **{"labels/train/a.txt": f"0{BOX}", "labels/val/b.txt": f"1{BOX}", "labels/test/c.txt": f"0{BOX}"},
}
VOC = {
    **{f"JPEGImages/{name}.jpg": None for name in "ab"},
    **{"Annotations/a.xml": xml("cat"), "Annotations/b.xml": xml("dog")},
    **{"ImageSets/Main/trainval.txt": "a", "ImageSets/Main/test.txt": "b"},
}
ROBOFLOW_COCO = {
    **{"train/a.jpg": None, "train/_annotations.coco.json": coco("a.jpg", 1)},
    **{"valid/b.jpg": None, "valid/_annotations.coco.json": coco("b.jpg", 2)},
}
LABELME = {
    **{f"shots/{name}.jpg": None for name in ("train/a", "val/b")},
    **{"train/a.json": labelme("train/a", "cat"), "val/b.json": labelme("val/b", "dog")},
}
CSV = {
    **{f"images/{name}.jpg": None for name in "ab"},
    "boxes.csv": "file,class,xmin,ymin,xmax,ymax,split\na.jpg,cat,1,2,30,20,train\nb.jpg,dog,1,2,30,20,val",
}
COCO_2017 = {
    **{"train2017/a.jpg": None, "annotations/instances_train2017.json": coco("a.jpg", 1)},
    **{"val2017/b.jpg": None, "annotations/instances_val2017.json": coco("b.jpg", 2)},
    "annotations/person_keypoints_val2017.json": coco("b.jpg", 1),
}


def find(paths, mode="train", name=None, **keys):
    patterns = list(map(str, paths if isinstance(paths, list) else [paths]))
    options = validate(ConversionOptions, keys)
    return records.find_records(patterns, WantedSplit(mode, name), options, ImageOptions())


def labels(*arguments, **keys):
    return labels_by_name(read_records(find(*arguments, **keys)))


@pytest.fixture
def conversions(monkeypatch):
    """The path of each conversion so far."""
    made, convert = [], records.convert
    monkeypatch.setattr(records, "convert", lambda path, **flags: made.append(path) or convert(path, **flags))
    return made


@pytest.mark.parametrize(
    ("files", "entry"),
    [
        (YOLO, "data.yaml"),
        (YOLO, "."),
        (VOC, "."),
        (ROBOFLOW_COCO, "."),
        (COCO_2017, "."),
        (LABELME, "."),
        (CSV, "boxes.csv"),
    ],
)
def test_a_sets_own_splits_become_the_modes(tmp_path, files, entry):
    write_files(tmp_path, files)
    assert labels(tmp_path / entry) == {"a.jpg": [1]}
    assert labels(tmp_path / entry, "eval") == labels(tmp_path / entry, "predict") == {"b.jpg": [2]}


def test_splits_chooses_others_and_evaluation_never_falls_on_train(tmp_path):
    write_files(tmp_path, YOLO | {"data.yaml": "train: images/train\nmine: images/test\nnames: [cat, dog]"})
    with pytest.raises(DataError, match=r"only train\. Hold some of training out with holdout"):
        find(tmp_path / "data.yaml", "eval")
    assert labels(tmp_path / "data.yaml", "eval", "mine") == {"c.jpg": [1]}
    with pytest.raises(ConfigError, match="has no split 'val'"):
        find(tmp_path / "data.yaml", "eval", "val")
    write_files(tmp_path / "voc", {"train/a.jpg": None, "train/a.xml": xml("cat")})
    with pytest.raises(DataError, match="only train"):
        find(tmp_path / "voc", "eval")


def test_a_config_is_not_taken_for_a_description(tmp_path):
    write_files(tmp_path, {"config.yaml": "task: detection", "val/a.jpg": None})
    with pytest.raises(DataError, match="has neither names nor train"):
        find(tmp_path / "config.yaml")


def test_a_named_split_is_for_the_sets_that_have_splits(tmp_path):
    write_files(tmp_path / "yolo", YOLO)
    single = Sample(tmp_path / "coco").annotations
    assert list(labels([tmp_path / "yolo", single], "eval", "test")) == ["c.jpg", "1.jpg"]
    with pytest.raises(ConfigError, match="no splits of its own"):
        find(single, "eval", "test")


def test_images_gives_a_folder_for_each_mode_or_entry(tmp_path):
    write_files(
        tmp_path,
        {"x/a.json": coco("a.jpg", 1), "x/b.json": coco("b.jpg", 2), "p/a.jpg": None, "q/b.jpg": None},
    )
    both, p, q = [tmp_path / "x/a.json", tmp_path / "x/b.json"], tmp_path / "p", tmp_path / "q"
    with pytest.raises(DataError, match="Set images to their folder"):
        find(both[0])
    assert labels(both[1], "eval", images={"train": p, "eval": q}) == {"b.jpg": [2]}
    assert labels(both, images=[p, q]) == {"a.jpg": [1], "b.jpg": [2]}
    with pytest.raises(ConfigError, match="images has 3 folders for train, and files has 2"):
        find(both, images=[p, q, q])


def with_old_times(path, text):
    """As when an archive is unpacked over its earlier version."""
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.filterwarnings("ignore:Converting")
@pytest.mark.parametrize(
    ("files", "change", "expected"),
    [
        (YOLO, lambda at: with_old_times(at / "labels/train/a.txt", f"1{BOX}"), {"a.jpg": [2]}),
        (YOLO, {"images/train/n.jpg": None}, {"a.jpg": [1], "n.jpg": []}),
        (LABELME, {"val/b.json": labelme("val/b", "ant")}, {"a.jpg": [2]}),
        (CSV, {"classes.txt": "dog\ncat"}, {"a.jpg": [2]}),
        (YOLO, {"data.yaml": YOLO["data.yaml"].replace("images/train", "images/val")}, {"b.jpg": [2]}),
        (
            YOLO | {"images/train/n.jpg": None},
            {"labels/train/n.txt": f"1{BOX}"},
            {"a.jpg": [1], "n.jpg": [2]},
        ),
        (
            YOLO | {"images/train/n.jpg": None},
            lambda at: (at / "images/train/n.jpg").unlink(),
            {"a.jpg": [1]},
        ),
        (VOC, {"Annotations/b.xml": xml("ant")}, {"a.jpg": [2]}),
        (VOC, {"classes.txt": "dog\ncat"}, {"a.jpg": [2]}),
        (VOC, {"ImageSets/Main/trainval.txt": "a\nb"}, {"a.jpg": [1], "b.jpg": [2]}),
        (COCO_2017, {"annotations/instances_train2017.json": coco("a.jpg", 2)}, {"a.jpg": [2]}),
    ],
)
def test_changed_labels_are_noticed(tmp_path, files, change, expected):
    write_files(tmp_path, files)
    assert labels(tmp_path) != expected
    change(tmp_path) if callable(change) else write_files(tmp_path, change)
    assert labels(tmp_path) == expected


@pytest.mark.parametrize(
    ("files", "name"),
    [(YOLO, "images/train/a.jpg"), (VOC, "JPEGImages/a.jpg"), (COCO_2017, "train2017/a.jpg")],
)
def test_a_changed_image_is_noticed_and_nothing_else_converts_again(tmp_path, conversions, files, name):
    write_files(tmp_path, files)
    first = find(tmp_path)
    (tmp_path / name).chmod(0o600)
    write_files(tmp_path, {"runs/preview.png": None, "notes.txt": "Went well."})
    assert (find(tmp_path), len(conversions)) == (first, 1)
    write_files(tmp_path, {name: (new := encoded(picture().rotate(180), "JPEG"))})
    assert read_records(find(tmp_path))[0]["image/encoded"] == [new]


def test_workers_that_start_together_convert_once(tmp_path, conversions):
    write_files(tmp_path, YOLO)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(find, [tmp_path / "data.yaml"] * 4))
    assert len(conversions) == 1 and found == [found[0]] * 4


@pytest.mark.integration
def test_processes_that_start_together_convert_once(tmp_path):
    write_files(tmp_path, YOLO)
    program = (
        "import sys; from tests.conversion.test_records import labels; print(flush=True); input(); "
        "print(labels(sys.argv[1]))"
    )
    command = [sys.executable, "-c", program, tmp_path / "data.yaml"]
    jobs = [subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True, cwd=ROOT) for _ in range(2)]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:
        print(file=job.stdin, flush=True)
    found, said = zip(*(job.communicate() for job in jobs), strict=True)
    assert found == ("{'a.jpg': [1]}\n",) * 2 and "".join(said).count("into the cache") == 1


@pytest.mark.filterwarnings("ignore:Converting")
def test_records_are_replaced_when_an_image_with_no_labels_joins(tmp_path):
    write_files(tmp_path, YOLO | {"images/train/m.jpg": None})
    [old] = find(tmp_path)
    write_files(tmp_path, {"images/train/n.jpg": None})
    [new] = find(tmp_path)
    end_job()
    assert os.path.exists(new) and not os.path.exists(old)


def test_moved_data_gives_the_same_bytes(tmp_path):
    write_files(tmp_path / "a", YOLO)
    [before] = (Path(shard).read_bytes() for shard in find(tmp_path / "a/data.yaml"))
    shutil.move(tmp_path / "a", tmp_path / "b")
    assert [Path(shard).read_bytes() for shard in find(tmp_path / "b/data.yaml")] == [before]


def test_an_errors_remedy_is_a_key_that_works(tmp_path):
    write_files(tmp_path, YOLO | {"images/train/n.jpg": b"junk", "labels/train/n.txt": f"1{BOX}"})
    with pytest.raises(DataError, match=r"(?s)n\.jpg.*or set convert: \{skip_invalid: true\}"):
        find(tmp_path)
    with pytest.warns(UserWarning, match="left out: Truncated or unreadable images: 1"):
        assert labels(tmp_path, convert={"skip_invalid": True}) == {"a.jpg": [1]}


def test_no_remedy_names_a_flag():
    assert not [kind for kind in Kind if re.search(r"--\w", in_config_terms(kind.title + " " + kind.remedy))]
    assert in_config_terms(
        "a--split.jpg: pass --value-range 0 4095. Pass --box-format xyxy, or --masks --skip-invalid."
    ) == (
        "a--split.jpg: set value_range: [0, 4095]. Set convert: {box_format: xyxy}, or "
        "convert: {masks: true, skip_invalid: true}."
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"box_fromat": "xyxy"}, "Did you mean 'box_format'"),
        ({"angles": "turns"}, "angles: Input should be"),
        ({"max_side": 0}, "1 or more"),
    ],
)
def test_wrong_flags_are_refused(flags, message):
    with pytest.raises(ConfigError, match=message):
        validate(ConversionOptions, {"convert": flags})


def test_records_under_any_name_are_not_taken_for_annotations(tmp_path):
    shard = Sample(tmp_path).convert()[0].files[0]
    shutil.copy(shard, tmp_path / "train.data")
    assert find(tmp_path / "train.data") == find(tmp_path / "*.data") == [str(tmp_path / "train.data")]
    assert find(tmp_path / "out/train.manifest.json") == [shard]
    with pytest.raises(ConfigError, match="pattern of annotations"):
        find(tmp_path / "*.json")
