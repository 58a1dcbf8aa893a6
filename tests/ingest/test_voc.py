from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from tests.ingest.support import convert_files, corners, counts, encoded, labels_by_name, write_files
from tfinput.errors import ConfigError, DataError
from tfinput.ingest.checks import check
from tfinput.ingest.formats import label_files
from tfinput.ingest.model.options import Options

BOX = "<bndbox><xmin>10</xmin><ymin>5</ymin><xmax>30.5</xmax><ymax>25</ymax></bndbox>"
SIZE = "<size><width>60</width><height>40</height></size>"


def thing(name="cat", inside=BOX):
    return f"<object><name>{name}</name>{inside}</object>"


def xml(*objects, head=SIZE):
    return f"<annotation>{head}{''.join(objects)}</annotation>"


def one_image(folder, text, **options):
    write_files(folder, {"a.xml": text, "a.jpg": None, "classes.txt": "cat\nköpek\n"})
    summary, records = convert_files(folder, **{"format": "voc"} | options)
    return summary, records[0]


def files(images, annotations):
    """A dog in the split val, and a cat in train. `images` and `annotations` have {} for the split."""
    return {
        f"{images.format('val')}/a.jpg": None,
        f"{images.format('train')}/b.jpg": None,
        f"{annotations.format('val')}/a.xml": xml(thing("dog")),
        f"{annotations.format('train')}/b.xml": xml(thing("cat")),
    }


DEVKIT = files("JPEGImages", "Annotations") | {
    "ImageSets/Main/val.txt": "a\n",
    "SegmentationClass/a.png": None,
}


@pytest.mark.parametrize(
    ("tree", "arguments"),
    [
        (DEVKIT, {"split": "val"}),
        (DEVKIT, {"annotations": "Annotations", "images": "JPEGImages", "split": "val"}),
        (DEVKIT | {"ImageSets/Main/val.txt": "\ufeff\r\nJPEGImages\\A.jpg \r\n"}, {"split": "Valid"}),
        (DEVKIT | {"ImageSets/Main/dog_val.txt": "a  1\n"}, {"split": "dog_val"}),
        (files("{}", "{}"), {"split": "val"}),
        (files("{}", "{}"), {"annotations": "val"}),
        (files("{}/images", "{}/annotations"), {"annotations": "val/annotations"}),
        (files("images/{}", "Annotations/{}"), {"split": "val"}),
        (files("photos/{}", "Annotations/{}"), {"annotations": "Annotations/val", "images": "photos"}),
        (files("{}-set", "{}-set") | {"val-set/labels.txt": "cat\nDog\n"}, {"annotations": "val-set"}),
        (
            files("{}-set/images", "{}-set/Annotations")
            | {"val-set/labelmap.txt": "# label:rgb\nbackground:0,0,0::\ncat:1,2,3::\ndog:4,5,6::"},
            {"annotations": "val-set"},
        ),
    ],
)
def test_a_split_that_lacks_a_class_gets_the_same_labels_in_every_layout(tmp_path, tree, arguments):
    write_files(tmp_path, tree)
    summary, records = convert_files(tmp_path, **arguments)
    assert (labels_by_name(records), records[0]["image/source_id"]) == ({"a.jpg": [2]}, [b"a"])
    assert ([each.name.lower() for each in summary.categories], summary.findings) == (["cat", "dog"], [])


def test_a_folder_alone_takes_its_labels_from_a_manifest(tmp_path):
    write_files(tmp_path, files("{}-set", "{}-set") | {"train-set/b.xml": xml(thing("cat"), thing("dog"))})
    first, _ = convert_files(tmp_path, "train-set")
    assert counts(first) == {"classes_from_files": 1}
    assert labels_by_name(convert_files(tmp_path, "val-set", labels_from=Path(first.files[-1]))[1]) == {
        "a.jpg": [2]
    }


def test_a_split_is_never_guessed(tmp_path):
    write_files(tmp_path, files("{}", "{}"))
    with pytest.raises(ConfigError, match="has the splits train, val"):
        convert_files(tmp_path)
    with pytest.raises(ConfigError, match="has no split 'test'"):
        convert_files(tmp_path, split="test")


@pytest.mark.parametrize("annotations", [".", "Annotations"])
def test_the_lists_of_image_sets_are_never_merged_unasked(tmp_path, annotations):
    write_files(tmp_path, DEVKIT | {"ImageSets/Main/train.txt": "b"})
    with pytest.raises(ConfigError, match=r"has the splits train, val\..*--split all"):
        convert_files(tmp_path, annotations)
    assert convert_files(tmp_path, annotations, split="all")[0].num_images == 2


@pytest.mark.parametrize("encoding", ["GB2312", "gbk", "Shift_JIS", "Big5", "utf8"])
def test_a_declared_encoding_is_read(tmp_path, encoding):
    text = f"<?xml version='1.0' encoding='{encoding}'?>{xml(thing('人'))}"
    write_files(tmp_path, {"a.xml": text.encode(encoding)})
    assert [each.name for each in check(tmp_path, Options()).categories] == ["人"]


def test_a_listed_name_with_no_file_is_an_error(tmp_path):
    write_files(tmp_path, DEVKIT | {"ImageSets/Main/val.txt": "a\ngone\na"})
    summary = check(tmp_path, Options(split="val"))
    assert (counts(summary), summary.images_left_out) == ({"bad_label_file": 1, "repeated_image": 1}, 1)


PLAIN = xml(thing("köpek"))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN.replace("><", ">\r\n\t<"),
        f'\n\n<?xml version="1.0"?><!-- by hand -->{PLAIN}',
        PLAIN.encode("utf-16"),
        f'<?xml version="1.0" encoding="ISO-8859-9"?>{PLAIN}'.encode("iso-8859-9"),
        PLAIN.replace("<annotation>", '<!DOCTYPE annotation><annotation xmlns="urn:voc">'),
        PLAIN.replace("xmin", "xMin").replace("object", "Object").replace("annotation", "ANNOTATION"),
        PLAIN.replace("köpek", "\n  Ko\u0308pek "),
        PLAIN.replace("30.5", " 30,5 ").replace(">60<", ">60.0<"),
        xml(f"<objects>{thing('köpek')}<object/></objects>"),
        xml(thing("köpek"), head=""),
        xml(thing("köpek"), head="<filename/><size><width>0</width><height/></size>"),
        xml(
            "<object><part><name>cat</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox></part>"
            "<bndbox><ymax>25</ymax><xmax>30.5</xmax><ymin>5</ymin><xmin>10</xmin></bndbox><difficult/><name>köpek</name></object>"
        ),
    ],
)
def test_a_file_as_people_and_tools_save_it(tmp_path, text):
    summary, record = one_image(tmp_path, text, format=None)
    assert (record["image/object/class/label"], record["image/object/is_crowd"]) == ([2], [0])
    np.testing.assert_allclose(corners(record), [[10, 5, 30.5, 25]], atol=1e-5)
    assert set(counts(summary)) <= {"size_derived", "field_not_stored"}


@pytest.mark.parametrize(
    ("fields", "is_crowd"),
    [
        ("<difficult>1</difficult>", 1),
        ("<attributes><attribute><name>ignore</name><value>True</value></attribute></attributes>", 1),
        ("<difficult>Unspecified</difficult><truncated>1</truncated><occluded>1</occluded>", 0),
    ],
)
def test_difficult_objects_are_crowds(tmp_path, fields, is_crowd):
    _, record = one_image(tmp_path, xml(thing("köpek"), thing(inside=BOX + fields)))
    assert record["image/object/is_crowd"] == [0, is_crowd]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (thing(""), "no <name>"),
        (thing("cow"), "the name 'cow', which the list of classes lacks"),
        (thing(inside=""), "no <bndbox>"),
        (thing(inside=BOX + BOX), "<bndbox> more than once"),
        (thing(inside=BOX.replace("30.5", "1,030")), "xmax '1,030'"),
        (thing(inside=BOX.replace("30.5", "NaN")), "xmax 'NaN'"),
        (thing(inside=BOX.replace("<ymin>5</ymin>", "")), "ymin ''"),
    ],
)
def test_a_bad_object_is_named_and_can_be_skipped(tmp_path, bad, cause):
    with pytest.raises(DataError, match=rf"object 2 of a\.xml \(image a, a\.jpg\) has .*{cause}"):
        one_image(tmp_path, xml(thing(), bad))
    summary, record = one_image(tmp_path, xml(thing(), bad), skip_invalid=True)
    assert (record["image/object/class/label"], summary.objects_left_out) == ([1], 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (PLAIN[:-5], "is not valid XML: .* line 1"),
        (xml(thing("cats & dogs")), "Write & as &amp;"),
        ('<!DOCTYPE a [<!ENTITY name "cat">]>' + xml(thing("&name;")), "declares an XML entity"),
        (
            '<!DOCTYPE a [<!ENTITY name SYSTEM "classes.txt">]>' + xml(thing("&name;")),
            "declares an XML entity",
        ),
        ('<?xml version="1.0" encoding="none"?>' + PLAIN, "declares an encoding"),
        ("<doc><outputs/></doc>", "starts with 'doc'"),
        ("<annotations><meta/></annotations>", "is CVAT's own XML"),
        (xml(f"<item>{BOX}</item>"), "outside any <object>"),
        (PLAIN.replace(">60<", ">61<"), "is 60x40, and the XML says 61x40"),
    ],
)
def test_a_bad_file_leaves_its_image_out_rather_than_make_it_a_background(tmp_path, text, cause):
    write_files(tmp_path, {"b.xml": PLAIN, "b.jpg": None})
    with pytest.raises(DataError, match=rf"a\.(xml|jpg,) .*{cause}"):
        one_image(tmp_path, text)
    summary, record = one_image(tmp_path, text, skip_invalid=True)
    assert (record["image/filename"], summary.num_images, summary.images_left_out) == ([b"b.jpg"], 1, 1)


def test_an_xml_files_own_name_counts_before_its_filename(tmp_path):
    named = {
        "renamed": "old.jpg",
        "other": "C:\\x\\photo.JPG",
        "twin": "twin.png",
        "swap": "renamed.jpg",
        "lost": "swap.jpg",
    }
    tree = {
        f"{stem}.xml": xml(thing(stem), head=f"{SIZE}<filename>{name}</filename>")
        for stem, name in named.items()
    }
    write_files(
        tmp_path,
        tree | dict.fromkeys(["renamed.jpg", "photo.jpg", "twin.jpg", "twin.png", "swap.jpg", "bare.jpg"]),
    )
    summary, records = convert_files(tmp_path, skip_invalid=True)
    found = {record["image/object/class/text"][0]: record["image/filename"][0] for record in records}
    assert found == {
        b"renamed": b"renamed.jpg",
        b"other": b"photo.jpg",
        b"twin": b"twin.png",
        b"swap": b"swap.jpg",
    }
    assert counts(summary) == {
        "missing_image": 1,
        "other_file_named": 1,
        "classes_from_files": 1,
        "image_without_xml": 1,
    }


def test_names_that_look_alike_stop_until_a_list_decides(tmp_path):
    write_files(tmp_path, {"a.xml": xml(thing("Cat"), thing("cat"))})
    summary = check(tmp_path, Options())
    assert not summary.ok and "classes.txt" in str(summary)
    for listed, num_classes in (("cat", 2), ("cat\nCat", 3)):
        write_files(tmp_path, {"classes.txt": listed})
        summary = check(tmp_path, Options())
        assert (summary.ok, summary.num_classes) == (True, num_classes)


def test_workers_read_what_one_process_does(tmp_path, monkeypatch):
    write_files(tmp_path, {f"{number}.xml": xml(thing(number % 3)) for number in range(9)} | {"bad.xml": "<"})
    alone = check(tmp_path, Options())
    monkeypatch.setattr(label_files, "_JOB_FILES", 1)
    assert check(tmp_path, Options()) == alone and (alone.num_objects, alone.ok) == (9, False)


@pytest.mark.parametrize(
    "name",
    ["2012", "bccd", "cvat", "labelimg", "no-size", "parts-fixture", "roboflow-fixture/train", "yolo-twin"],
)
def test_real_data_sets(reference, tmp_path, name):
    folder = reference / f"formats/voc-{name}"
    documents = [ElementTree.parse(path) for path in sorted(folder.rglob("*.xml"))]
    for document in documents:
        size = [int(document.findtext(f"size/{side}", "9")) for side in ("width", "height")]
        write_files(tmp_path, {document.findtext("filename"): encoded(Image.new("L", size), "JPEG")})
    summary, records = convert_files(
        tmp_path, folder, ".", format="voc", split="all" if name == "bccd" else None
    )
    warnings = {finding.kind: finding.count for finding in summary.findings if finding.level != "note"}
    assert warnings == ({"empty_box": 2} if name == "bccd" else {})

    for document, record in zip(documents, records, strict=True):
        objects = [
            each
            for each in document.findall("object")
            if each.findtext("bndbox/xmin") != each.findtext("bndbox/xmax")
        ]
        boxes = [
            [float(each.findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")]
            for each in objects
        ]
        np.testing.assert_allclose(corners(record), boxes, atol=1e-3)
        assert record["image/object/class/text"] == [each.findtext("name").encode() for each in objects]
        assert record["image/object/is_crowd"] == [int(each.findtext("difficult", "0")) for each in objects]
        assert min(record["image/object/class/label"]) > 0
