"""What the input_fn of every text task shows."""

from tfinput.pipeline.pipeline import Pipeline
from tfinput.pipeline.task import BoundT, SourceT
from tfinput.settings import Mode


class TextInputFn(Pipeline[SourceT, BoundT]):
    @property
    def skipped_rows(self) -> dict[Mode, int]:
        """How many rows `skip_bad_rows` left out, for each mode opened so far."""
        return {mode: table.skipped for mode, table in self.splits.opened.items()}
