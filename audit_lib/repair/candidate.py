"""One alternative to today's model, cut so that it selects as many."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from audit_lib.errors import NotTried

Scorer = Callable[[pd.DataFrame], np.ndarray]
CONTROL, BY_GROUP = "control", "group cut-offs"


@dataclass(frozen=True)
class Candidate:
    """`scores` are of the held rows. `scorer` gives them from the columns `inputs`, where it can be kept.

    Candidates of one `family` differ only in strength or in features. `recipe` says how to make it again.
    `attribute_aware` means at decision time.
    """

    name: str
    family: str
    scores: np.ndarray
    scorer: Scorer | None = None
    inputs: tuple[str, ...] = ()
    learns_from: str | None = None
    without: tuple[str, ...] = ()
    attribute_aware: bool = False
    recipe: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Untried:
    name: str
    reason: str


def attempted(name: str, candidates: Iterator[Candidate]) -> Iterator[Candidate | Untried]:
    """The candidates, up to one that cannot be made."""
    try:
        yield from candidates
    except NotTried as reason:
        yield Untried(name, str(reason))
