"""Tells whether the stream that a run resumes on is the one that it left.

A step says where to go on only in the same stream. So `Resume.step` is a number that also carries what the stream was,
and an input_fn that gets it as `start_step` compares that with itself.
"""

import json
from collections.abc import Sequence
from typing import Any

from tfinput.errors import ConfigError

# What decides which records each step has, by the config key that sets it. `Resume` stores it as JSON.
# A dict is a schedule, from first steps to values.
StreamIdentity = dict[str, Any]

_NEW_STREAM = "If a new order of the data is what you want, pass allow_new_stream=True to Resume."


class RunStreams:
    """What a run knows of its training streams. It has several if it gives its step to several input_fns.

    Attributes:
        end: The step at which the latest stream ends, if it is known to.
    """

    def __init__(self, folder: str, saved: Sequence[StreamIdentity] = (), *, allow_new: bool = False) -> None:
        self._folder, self._allow_new = folder, allow_new
        self._by_start_step = {-1: [] if allow_new else list(saved)}
        self.end: int | None = None

    def before(self, step: int) -> list[StreamIdentity]:
        """Returns those that the steps just before `step` came from."""
        return self._by_start_step[max(start for start in self._by_start_step if start < step)]

    def continue_on(self, identity: StreamIdentity, step: int) -> None:
        """Follows this stream from now on, or raises if its steps before `step` are not those that were taken."""
        identity = json.loads(json.dumps(identity))
        changes = min((_changes(saved, identity, step) for saved in self.before(step)), key=len, default=[])
        if changes and not self._allow_new:
            heading = (
                f"The run in {self._folder} cannot go on at step {step:,}: rows would be skipped or repeated."
            )
            raise ConfigError("\n".join([heading, *changes, _NEW_STREAM]))
        if identity not in (started := self._by_start_step.setdefault(step, [])):
            started.append(identity)
        self.end = None


class ResumedStep(int):
    """A step of a run. Arithmetic on it, a copy and a pickle give plain numbers."""

    streams: RunStreams

    def __new__(cls, step: int, streams: RunStreams) -> "ResumedStep":
        self = super().__new__(cls, step)
        self.streams = streams
        return self

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


def _changes(saved: StreamIdentity, now: StreamIdentity, step: int) -> list[str]:
    # A key that only one side has comes from another release or store, or follows from a key that both have.
    return [line for key in now if key in saved and (line := _change(key, saved[key], now[key], step))]


def _change(key: str, saved: Any, now: Any, step: int) -> str | None:
    """Returns what has changed and how to undo it, or None. A schedule is free to change from `step` on."""
    if not (isinstance(saved, dict) and isinstance(now, dict)):
        return None if saved == now else f"{key} was {_shown(saved)}, and is {_shown(now)}. Put it back."
    taken = _before(saved, step)
    if taken == _before(now, step):
        return None
    later = {first: value for first, value in _before(now, None).items() if first > step}
    ramp = taken | {step: list(_before(now, step + 1).values())[-1]} | later
    return f"{key} was {_shown(saved)}, and is {_shown(now)}. To change it from here on, set {key}: {ramp}."


def _before(schedule: dict[str, Any], step: int | None) -> dict[int, Any]:
    """Returns the entries that start before `step` and change the value."""
    entries: dict[int, Any] = {}
    for first in sorted(map(int, schedule)):
        if (step is None or first < step) and [schedule[str(first)]] != list(entries.values())[-1:]:
            entries[first] = schedule[str(first)]
    return entries


def _shown(value: Any) -> str:
    if not isinstance(value, dict):
        return value if isinstance(value, str) else json.dumps(value)
    entries = _before(value, None)
    return str(entries if len(entries) > 1 else entries[0])
