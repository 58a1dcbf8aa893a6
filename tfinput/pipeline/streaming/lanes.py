"""Which lane each row of the stream takes its record from.

The lanes lie side by side across a batch, so a worker's rows fall in few of them, however many workers there are.
Where a row spans several lanes, they take turns from step to step. So any batch size suits any number of lanes.
"""

import dataclasses

import numpy as np
import tensorflow as tf

from tfinput.plan.schedule import RampSchedule


@dataclasses.dataclass(frozen=True)
class Lanes:
    count: int
    schedule: RampSchedule

    def of(self, row: tf.Tensor, step: tf.Tensor | int, batch_size: tf.Tensor) -> tf.Tensor:
        return (row * self.count + step % self.count) // batch_size

    def rows_below(self, positions: tf.Tensor) -> tf.Tensor:
        """Returns int64 [n, count + 1]: how many of the rows before each position are in the lanes below each."""
        sizes = self.schedule.batch_sizes[:, None]
        edges = sizes * np.arange(self.count + 1)

        def among_first(rows: tf.Tensor) -> tf.Tensor:
            """Counts as if each batch size had held from step 0. The turns repeat after `count` steps."""
            cycles, turn = rows // sizes // self.count, rows // sizes % self.count
            in_whole_steps = (
                cycles * edges + turn * (edges // self.count) + tf.minimum(turn, edges % self.count)
            )
            return in_whole_steps + tf.minimum(rows % sizes, -((turn - edges) // self.count))

        first = tf.constant(self.schedule.first_steps[:, None] % self.count * sizes)
        end = first + self.schedule.rows_at_each_size(positions)[..., None]
        return tf.reduce_sum(among_first(end) - among_first(first), axis=1)
