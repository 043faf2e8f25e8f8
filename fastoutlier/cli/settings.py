"""The options of the commands, in groups. None leaves a matter to the file or the detector."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal, TypeVar

Group = TypeVar("Group")


@dataclass(frozen=True)
class FitSettings:
    """What is fitted, and on which columns."""

    detector: str | None
    neighbors: int | None
    metric: str | None
    search: str | None
    threshold: float | None
    contamination: float | None
    param: Sequence[str]
    by: str | None
    weight: str | None
    columns: Sequence[str]
    ignore: Sequence[str]
    categorical: Sequence[str]
    scale: Literal["standard", "none"] | None


@dataclass(frozen=True)
class RunSettings:
    """How a command works, and what it reports."""

    label: str | None
    normal: Sequence[str]
    top: int
    jobs: int
    progress: bool


@dataclass(frozen=True)
class OutputSettings:
    """What `score` writes."""

    output: str | None
    plot: str | None
    report: str | None
    key: str | None
    p_values: bool


def take(group: type[Group], options: dict[str, Any]) -> Group:
    """One group, moved out of a command's options."""
    return group(**{field.name: options.pop(field.name) for field in fields(group)})  # type: ignore[arg-type]


@dataclass(frozen=True)
class FlowSettings:
    """The options of `flows`."""

    output: str | None
    time: str
    count: str | None
    location: str | None
    step: str | None
    window: str | None
    warmup: str | None
    timezone: str | None
    threshold: float | None
    alarm_rate: float | None
    holidays: str | None
    weekend: str | None
    min_windows: int
    max_lull: str
    dates: str | None
    time_unit: str | None
    state: str | None
    flush: bool
    events: str | None
    incidents: str | None
    report: str | None
    plot: str | None
    plot_location: str | None
    plot_from: datetime | None
    plot_to: datetime | None
    top: int
    jobs: int
