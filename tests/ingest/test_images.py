import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from tests.ingest.support import ABSENT, Sample, annotation, counts, encoded, image, picture, pixels
from tfinput.errors import DataError
from tfinput.ingest.images import jpeg
from tfinput.ingest.report import Invalid

JPEG, PNG = encoded(picture(), "JPEG"), encoded(picture(), "PNG")
GREY = picture().convert("L")
DEEP_GREY = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)


def translucent():
    return Image.merge("RGBA", [*picture().split(), GREY])


def cmyk_without_adobe_marker():
    data = encoded(picture().convert("CMYK"), "JPEG", quality=95)
    marker = data.index(b"\xff\xee")
    return data[:marker] + data[marker + 16 :]


def oriented(source, orientation, format="JPEG"):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return encoded(source, format, exif=exif)


def assert_shows(record, expected):
    found = pixels(record).astype(int)
    assert list(found.shape[:2]) == record["image/height"] + record["image/width"]
    assert np.abs(found - np.asarray(expected.convert("RGB"))).mean() < 3


@pytest.mark.parametrize(
    ("data", "expected", "format", "is_kept"),
    [
        pytest.param(PNG, picture(), b"png", True, id="PNG named .jpg"),
        pytest.param(JPEG + b"a motion photo's video", picture(), b"jpeg", True, id="trailer"),
        pytest.param(
            encoded(picture(), "JPEG", progressive=True), picture(), b"jpeg", True, id="progressive"
        ),
        pytest.param(encoded(GREY, "JPEG"), GREY, b"jpeg", True, id="grey JPEG"),
        pytest.param(encoded(picture().convert("CMYK"), "JPEG"), picture(), b"jpeg", True, id="CMYK"),
        pytest.param(cmyk_without_adobe_marker(), picture(), b"jpeg", False, id="bare CMYK"),
        pytest.param(encoded(translucent(), "PNG"), picture(), b"png", True, id="RGBA"),
        pytest.param(encoded(translucent().convert("LA"), "PNG"), GREY, b"png", True, id="grey and alpha"),
        pytest.param(
            encoded(picture().quantize(), "PNG", transparency=3),
            picture().quantize(),
            b"png",
            True,
            id="palette",
        ),
        pytest.param(encoded(DEEP_GREY, "PNG"), GREY, b"png", True, id="16-bit PNG"),
        pytest.param(encoded(DEEP_GREY, "TIFF"), GREY, b"png", False, id="16-bit TIFF"),
        pytest.param(encoded(picture(), "TIFF"), picture(), b"png", False, id="TIFF"),
        pytest.param(encoded(picture(), "WEBP", lossless=True), picture(), b"png", False, id="WebP"),
        pytest.param(encoded(picture().quantize(), "BMP"), picture().quantize(), b"png", False, id="BMP"),
        pytest.param(encoded(picture().quantize(), "GIF"), picture().quantize(), b"png", False, id="GIF"),
    ],
)
def test_tensorflow_gets_the_right_pixels(tmp_path, data, expected, format, is_kept):
    summary, [record] = Sample(tmp_path, files={"1.jpg": data}).convert()
    assert_shows(record, expected)
    assert (record["image/format"], record["image/encoded"] == [data]) == ([format], is_kept)
    assert counts(summary) == ({} if is_kept else {"reencoded": 1})


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_size_that_fits_only_the_upright_image_turns_it(tmp_path, orientation, format):
    data = oriented(picture(60, 40), orientation, format)
    _, [record] = Sample(tmp_path, files={"1.jpg": data}).convert(exif="ignore")
    assert_shows(record, ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert not Image.open(io.BytesIO(record["image/encoded"][0])).getexif()


def test_a_size_that_fits_only_the_stored_image_keeps_it(tmp_path):
    data = oriented(picture(), 6)
    summary, [record] = Sample(tmp_path, files={"1.jpg": data}).convert(exif="apply")
    assert (record["image/encoded"], counts(summary)) == ([data], {"exif_ignored": 1})


@pytest.mark.parametrize(
    ("orientation", "entry", "stored"),
    [
        *((orientation, image(), picture()) for orientation in (2, 3, 4)),
        (6, image(width=40), picture(40, 40)),
        (8, image(height=ABSENT, width=ABSENT), picture()),
    ],
)
def test_an_image_that_fits_both_ways_is_turned_unless_the_flag_says_not(
    tmp_path, orientation, entry, stored
):
    data = oriented(stored, orientation)
    sample = Sample(tmp_path, images=[entry], files={"1.jpg": data})
    _, [record] = sample.convert()
    assert_shows(record, ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert "exif" not in sample.content
    _, [record] = sample.convert(exif="ignore", overwrite=True)
    assert (record["image/encoded"], sample.content["exif"]) == ([data], "ignore")


def test_all_bad_images_are_in_one_report_and_can_be_skipped(tmp_path):
    bad = {
        "missing.jpg": None,
        "resized.jpg": encoded(picture(20, 30), "JPEG"),
        "swapped.jpg": encoded(picture(60, 40), "JPEG"),
        "half.jpg": JPEG[: len(JPEG) * 4 // 5],
        "zero-filled.jpg": JPEG[:-2] + bytes(50),
        "no-end.png": PNG[:-4],
        "checksum.png": PNG[:-13] + bytes([PNG[-13] ^ 1]) + PNG[-12:],
        "empty.jpg": b"",
        "page.jpg": b"<html>Not found</html>",
        "float.tif": encoded(GREY.convert("F"), "TIFF"),
    }
    sample = Sample(
        tmp_path,
        images=[*(image(name, file_name=name) for name in bad), image(1)],
        annotations=[annotation(1), annotation(2, image_id="half.jpg")],
        files=bad,
    )
    with pytest.raises(DataError, match="--skip-invalid") as raised:
        sample.convert()
    assert [name for name in bad if f", {name}, " not in str(raised.value)] == []
    assert "is 30x20, and the JSON says 60x40" in str(raised.value)
    assert not list(sample.prefix.parent.iterdir())

    summary, records = sample.convert(skip_invalid=True, shards=3)
    assert [record["image/source_id"] for record in records] == [[b"1"]]
    assert counts(summary) == {
        "missing_image": 1,
        "unreadable_image": 6,
        "no_value_range": 1,
        "size_mismatch": 2,
    }
    assert (sample.content["report"]["images_left_out"], summary.objects_left_out) == (10, 1)


NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8))


@pytest.mark.parametrize(
    "options", [{}, {"optimize": True, "subsampling": 0}, {"progressive": True}, {"restart_marker_rows": 1}]
)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpeg_that_lacks_data_before_its_end_marker_is_refused(tmp_path, mode, options):
    whole = encoded(NOISE.convert(mode), "JPEG", **options)
    start = whole.index(b"\xff\xda")
    cuts = {
        f"{share}.jpg": whole[: start + int(share * (len(whole) - start))] + b"\xff\xd9"
        for share in (0.1, 0.5)
    }
    sound = {"whole.jpg": whole, "padded.jpg": whole[:-2] + b"\0\0\xff\xff\xd9" + whole[:300]}
    files = cuts | sound
    sample = Sample(
        tmp_path, images=[image(name, file_name=name) for name in files], annotations=[], files=files
    )
    [finding] = sample.check().findings
    assert (finding.kind, [case.split(", ")[1] for case in finding.cases]) == ("unreadable_image", list(cuts))


@given(
    st.integers(1, 70), st.integers(1, 70), st.integers(1, 100), st.booleans(), st.booleans(), st.booleans()
)
def test_a_whole_jpeg_is_never_taken_for_a_cut_one(height, width, quality, is_flat, optimize, progressive):
    source = Image.new("RGB", (width, height), "grey") if is_flat else NOISE.resize((width, height))
    data = encoded(source, "JPEG", quality=quality, optimize=optimize, progressive=progressive)
    jpeg.verify(data)
    with pytest.raises(Invalid, match="truncated"):
        jpeg.verify(data[:-2])


def test_skipping_every_image_is_an_error(tmp_path):
    with pytest.raises(DataError, match="no usable image"):
        Sample(tmp_path, files={"1.jpg": None}).convert(skip_invalid=True)


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header_or_the_json(tmp_path, side):
    header = b"IHDR" + struct.pack(">II", side, side) + PNG[24:29]
    huge = PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]
    entries = [image(1, height=ABSENT, width=ABSENT), image(2, height=side, width=side)]
    assert counts(Sample(tmp_path, images=entries, files={"1.jpg": huge}).check()) == {"image_too_large": 2}


@pytest.mark.parametrize(
    ("fields", "stored"),
    [
        ({"file_name": "a/b/c.jpg"}, "a/b/c.jpg"),
        ({"file_name": "a\\b\\c.jpg"}, "a/b/c.jpg"),
        ({"file_name": "./a/../c.jpg"}, "c.jpg"),
        ({"file_name": "images/c.jpg"}, "c.jpg"),
        ({"file_name": "köpek #1 100%.jpg"}, "köpek #1 100%.jpg"),
        ({"file_name": ABSENT, "coco_url": "http://example.org/train2017/c.jpg"}, "train2017/c.jpg"),
        ({"file_name": ABSENT, "coco_url": "http://example.org/train2017/c%20d.jpg?x=1"}, "c d.jpg"),
    ],
)
def test_names_are_found_under_the_folder(tmp_path, fields, stored):
    _, [record] = Sample(tmp_path, images=[image(**fields)], files={stored: PNG}).convert()
    assert record["image/encoded"] == [PNG]


def test_an_absolute_name_within_the_folder_is_found(tmp_path):
    sample = Sample(tmp_path, images=[image(file_name=str(tmp_path / "images/c.jpg"))], files={"c.jpg": PNG})
    assert sample.convert()[1][0]["image/filename"] == [b"c.jpg"]


@pytest.mark.parametrize(
    "name", ["../c.jpg", "a/../../c.jpg", "..\\c.jpg", "{folder}/c.jpg", "C:\\data\\c.jpg"]
)
def test_a_name_that_leads_outside_is_refused(tmp_path, name):
    entry = image(file_name=name.format(folder=tmp_path))
    sample = Sample(tmp_path, images=[entry], files={"c.jpg": JPEG, "../c.jpg": JPEG})
    assert counts(sample.check()) == {"outside_folder": 1}


def test_a_file_that_two_names_could_mean_is_given_to_neither(tmp_path):
    entries = [image(1, file_name="a/c.jpg"), image(2, file_name="b/c.jpg")]
    assert counts(Sample(tmp_path, images=entries, files={"c.jpg": JPEG}).check()) == {"missing_image": 2}


def test_a_missing_image_names_its_lookalike(tmp_path):
    sample = Sample(tmp_path, images=[image(file_name="Dog.jpg")], files={"Dog.jpg": None, "dog.JPEG": JPEG})
    assert "which has 'dog.JPEG'" in str(sample.check())
