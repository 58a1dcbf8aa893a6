import pytest

from tfinput.errors import nearest

KEYS = [
    "shuffle",
    "saturation",
    "seed",
    "num_epochs",
    "batch_size",
    "rpn_batch_size_per_im",
    "image_size",
    "Person",
]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        *[(far, None) for far in ("hue", "rotation", "shear", "lr", "num_workers", "")],
        ("shufle", "shuffle"),
        ("sede", "seed"),
        ("BatchSize", "batch_size"),
        ("batch", "batch_size"),
        ("epochs", "num_epochs"),
        ("img_size", "image_size"),
        ("person", "Person"),
    ],
)
def test_a_hint_is_near_or_absent(word, expected):
    assert nearest(word, KEYS) == expected
