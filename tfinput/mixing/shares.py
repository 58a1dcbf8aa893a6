"""What a mixture reports of each of its tasks."""

from typing import NamedTuple

from tfinput.plan.plan import Plan
from tfinput.plan.schedule import RampSchedule

REPORTED_STEPS = 1000


class Share(NamedTuple):
    """One task's part in 1,000 steps. `passes` over its data is None for a dataset of unknown length."""

    task: str
    head: str
    share: float
    passes: float | None


def passes(plan: Plan, first_step: int, steps: float) -> float:
    """Returns the epochs that `steps` of the plan's own steps cover."""
    schedule, epoch_sizes = plan.schedule, plan.order.sizes
    if not isinstance(schedule, RampSchedule):
        return float(steps / (epoch_sizes / schedule.batch_sizes).sum())
    span = max(round(steps), 1)
    rows_a_step = (schedule.position(first_step + span) - schedule.position(first_step)) / span
    return float(steps * rows_a_step / epoch_sizes[0])
