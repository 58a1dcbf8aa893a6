"""RandAugment and TrivialAugmentWide as tables, and the code that draws from a table and runs what it drew."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.image.crops.operations import MOVES, TONES, warped
from tfinput.image.options import CropOptions

# The operation, whether it runs, its sign, and two for its strength.
DRAWS_PER_STEP = 5


class Amounts(NamedTuple):
    """An operation's amount at strength 0 and at strength 1. A `signed` one is negated half of the time."""

    weakest: float = 0
    strongest: float = 0
    signed: bool = False


def _either_way(strongest: float) -> Amounts:
    return Amounts(0, strongest, signed=True)


# timm's "increasing" set, which its `rand-m9-mstd0.5-inc1` uses.
RAND_AUGMENT = {
    "autocontrast": Amounts(),
    "equalize": Amounts(),
    "invert": Amounts(),
    "posterize": Amounts(4, 8),
    "solarize": Amounts(256, 0),
    "solarize_add": Amounts(0, 110),
    "saturation": _either_way(0.9),
    "contrast": _either_way(0.9),
    "brightness": _either_way(0.9),
    "sharpness": _either_way(0.9),
    "rotate": _either_way(30),
    "shear_y": _either_way(0.3),
    "shear_x": _either_way(0.3),
    "shift_y": _either_way(0.45),
    "shift_x": _either_way(0.45),
}
# torchvision's.
TRIVIAL_AUGMENT_WIDE = {
    "identity": Amounts(),
    "autocontrast": Amounts(),
    "equalize": Amounts(),
    "posterize": Amounts(0.5, 6.5),
    "solarize": Amounts(255, 0),
    "saturation": _either_way(0.99),
    "contrast": _either_way(0.99),
    "brightness": _either_way(0.99),
    "sharpness": _either_way(0.99),
    "rotate": _either_way(135),
    "shear_y": _either_way(0.99),
    "shear_x": _either_way(0.99),
    "shift_y_pixels": _either_way(32),
    "shift_x_pixels": _either_way(32),
}
_STRENGTH_STDDEV = 0.05
_UNIFORM_STRENGTHS = 31


@dataclasses.dataclass(frozen=True)
class Policy:
    """Draws an operation from `table` for each of its `steps`, and runs it with that `probability`.

    Attributes:
        strength: The mean of a normal draw, or None for a uniform one.
        fills_with_mean: Whether what a move uncovers has the mean colour, and not that of other padding.
    """

    table: Mapping[str, Amounts]
    steps: int
    probability: float
    strength: float | None
    fills_with_mean: bool

    @classmethod
    def of(cls, options: CropOptions) -> "Policy | None":
        if options.auto_augment == "rand":
            return cls(RAND_AUGMENT, options.auto_augment_ops, 0.5, options.auto_augment_strength, True)
        return cls(TRIVIAL_AUGMENT_WIDE, 1, 1.0, None, False) if options.auto_augment else None

    def choose(self, drawn: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each step's row of the table, or one past the last for none, and its amount. Each is [steps]."""
        which, runs, sign, first, second = tf.unstack(tf.reshape(drawn, [-1, DRAWS_PER_STEP]), axis=1)
        if self.strength is None:
            strength = tf.floor(first * _UNIFORM_STRENGTHS) / (_UNIFORM_STRENGTHS - 1)
        else:
            normal = tf.sqrt(-2 * tf.math.log1p(-first)) * tf.cos(2 * math.pi * second)
            strength = tf.clip_by_value(self.strength + _STRENGTH_STDDEV * normal, 0, 1)
        rows = tf.cast(which * len(self.table), tf.int32)
        weakest, strongest, signed = tf.unstack(
            tf.gather(np.array(list(self.table.values()), np.float32), rows), axis=1
        )
        amounts = (weakest + (strongest - weakest) * strength) * tf.where(sign < signed / 2, -1.0, 1.0)
        return tf.where(runs < self.probability, rows, len(self.table)), amounts

    def run(self, image: tf.Tensor, rows: tf.Tensor, amounts: tf.Tensor, fill: int) -> tf.Tensor:
        """Does to a packed image what `choose` gave. Only the operations that were chosen take any time."""
        names = [*self.table, "identity"]
        tones, moves = ([name for name in names if name in kind] for kind in (TONES, MOVES))
        order = [*tones, "move", "identity"]
        branch_of = [order.index("move" if name in MOVES else name) for name in names]
        move_of = [moves.index(name) if name in MOVES else 0 for name in names]

        def step(number: tf.Tensor, image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            row, amount = rows[number], amounts[number]

            def move() -> tf.Tensor:
                matrices = tf.stack([MOVES[name](image.shape, amount) for name in moves])
                return warped(image, tf.gather(matrices, tf.gather(move_of, row)), fill)

            branches = [
                *(functools.partial(TONES[name], image, amount) for name in tones),
                move,
                lambda: image,
            ]
            return number + 1, tf.switch_case(tf.gather(branch_of, row), branches)

        # A loop, so that each operation is compiled once.
        return tf.while_loop(lambda number, _: number < rows.shape[0], step, (0, image))[1]
