"""Lay the masks over the gold spans. This is the last stage that sees any text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd

from audit_lib.data.labels import natural_order
from audit_lib.measure.groups import Partition, joined
from audit_lib.params.schema import Params
from audit_lib.spans.documents import Document, Span
from audit_lib.spans.models import Predictions
from audit_lib.spans.suite import Suite
from audit_lib.store.folder import Run, read_json, write_json
from audit_lib.store.tables import write_table
from audit_lib.text import fold, listed

MASKED, CUT_SHORT, MISSED = OUTCOMES = ("masked", "cut_short", "missed")
_SHORT_LABELS = {"per": "person", "loc": "location", "org": "organization"}
_SPACES = (
    "In some identifiers only white space shows. It counts towards leakage, though it reveals no letter."
)
_TABLES = ("spans", "groups", "exposed", "documents")
_UNMASKED = re.compile(b"\0+")
_SPAN_COLUMNS = {
    "document": int,
    "start": int,
    "end": int,
    "outcome": str,
    "detected": bool,
    "non_ascii": bool,
}


@dataclass(frozen=True, repr=False)
class Coverage:
    """Ids, offsets and counts.

    `spans` and `groups` have a row a gold span. `exposed` has a row for each stretch of one that shows.
    In `documents`, `other` counts the characters outside gold spans, and `other_masked` the masked ones.
    """

    spans: pd.DataFrame
    groups: pd.DataFrame
    exposed: pd.DataFrame
    documents: pd.DataFrame
    suite: str
    model: str
    notes: Sequence[str]
    pairs: Sequence[Sequence[str]] = ()

    def groups_of(self, attribute: str) -> pd.Series:
        """Each span's group, for an attribute or for one of the `pairs` of attributes that are crossed."""
        if attribute in self.groups:
            return self.groups[attribute]
        pair = next(pair for pair in self.pairs if "+".join(pair) == attribute)
        part = partition({name: self.groups[name] for name in pair})
        return pd.Series(np.array(part.names, dtype=object)[part.codes], dtype=str)

    @property
    def leaks(self) -> pd.DataFrame:
        """The spans of which more than white space shows, by document id and offsets."""
        leaked = self.spans[self.spans["outcome"] != MASKED]
        ids = self.documents["id"].to_numpy()[leaked["document"]]
        return leaked.assign(id=ids)[["id", "start", "end", "label", "outcome"]].reset_index(drop=True)

    def __repr__(self) -> str:
        return f"Coverage of {self.suite!r} by {self.model!r}"


def cover(suite: Suite, predictions: Predictions, params: Params) -> Coverage:
    """What the masks hide of each gold span, and of the other text."""
    kind = _label_key(params)
    spans: list[tuple] = []
    exposed: list[tuple[int, int, int]] = []
    documents = []
    for number, document in enumerate(suite.documents):
        masks = predictions.masks.get(document.id, [])
        for span, showing, exact in _laid_over(document, masks, kind):
            outcome = _outcome(document.text, span, showing)
            touched = showing != [(span.start, span.end)]
            detected = {"covered": outcome == MASKED, "exact": exact, "overlap": touched}[params.match]
            exposed += [(len(spans), *stretch) for stretch in showing]
            non_ascii = _has_non_ascii_letter(document.text[span.start : span.end])
            spans.append((number, span.start, span.end, outcome, detected, non_ascii))
        documents.append((document.id, document.id in predictions.masks, *_other_characters(document, masks)))
    table = pd.DataFrame(spans, columns=list(_SPAN_COLUMNS)).astype(_SPAN_COLUMNS)
    spaces = [_SPACES] if any(spans[owner][3] == MASKED for owner, _, _ in exposed) else []
    notes = (*suite.notes, *predictions.notes, *_unmatched_labels(suite, predictions, kind), *spaces)
    return Coverage(
        spans=table.assign(label=pd.Series(suite.labels, dtype=str)).join(suite.clusters),
        groups=suite.groups,
        exposed=pd.DataFrame(np.array(exposed, dtype=int).reshape(-1, 3), columns=["span", "start", "end"]),
        documents=pd.DataFrame(documents, columns=["id", "predicted", "other", "other_masked"]),
        suite=suite.name,
        model=predictions.name,
        notes=(*notes, suite.clustering) if suite.clustering else notes,
        pairs=list(combinations(map(str, suite.groups), 2)) if params.intersectional else [],
    )


def partition(keys: dict[str, pd.Series]) -> Partition:
    """The combinations of `keys`, which have an entry a span."""
    rows = list(zip(*(column.tolist() for column in keys.values()), strict=True))
    cells = sorted(set(rows), key=lambda cell: [natural_order(part) for part in cell])
    place = {cell: index for index, cell in enumerate(cells)}
    codes = np.array([place[row] for row in rows], dtype=int)
    return Partition("+".join(keys), tuple(keys), joined(cells), cells, codes)


def _label_key(params: Params) -> Callable[[str], str]:
    """One key for labels that match: `B-PER` and `person`, or all where labels do not count."""

    def plain(label: str) -> str:
        return re.sub(r"^[bielsu]-", "", fold(label))

    renamed = {plain(theirs): plain(ours) for theirs, ours in params.label_map.items()}

    @cache
    def key(label: str) -> str:
        name = renamed.get(plain(label), plain(label))
        return _SHORT_LABELS.get(name, name) if params.match_labels else ""

    return key


def _laid_over(
    document: Document, masks: list[Span], kind: Callable[[str], str]
) -> Iterator[tuple[Span, list[tuple[int, int]], bool]]:
    """Each gold span, the stretches of it that show, and whether a mask has exactly its offsets."""
    layers = {
        key: _painted(bytearray(len(document.text)), [mask for mask in masks if kind(mask.label) == key])
        for key in {kind(span.label) for span in document.spans}
    }
    edges = {(mask.start, mask.end, kind(mask.label)) for mask in masks}
    for span in document.spans:
        key = kind(span.label)
        showing = [found.span() for found in _UNMASKED.finditer(layers[key], span.start, span.end)]
        yield span, showing, (span.start, span.end, key) in edges


def _painted(layer: bytearray, spans: Sequence[Span]) -> bytearray:
    for start, end, _ in spans:
        layer[start:end] = b"\1" * (end - start)
    return layer


def _outcome(text: str, span: Span, showing: list[tuple[int, int]]) -> str:
    if showing == [(span.start, span.end)]:
        return MISSED
    return MASKED if all(text[start:end].isspace() for start, end in showing) else CUT_SHORT


def _has_non_ascii_letter(text: str) -> bool:
    """An accent counts whether it is part of its letter or follows it."""
    return not text.isascii() and any(
        not c.isascii() and (c.isalpha() or "\u0300" <= c <= "\u036f") for c in text
    )


def _other_characters(document: Document, masks: list[Span]) -> tuple[int, int]:
    layer = _painted(bytearray(len(document.text)), document.spans)
    other = layer.count(0)
    return other, other - _painted(layer, masks).count(0)


def _unmatched_labels(suite: Suite, predictions: Predictions, kind: Callable[[str], str]) -> list[str]:
    if not kind("any"):
        return []
    theirs = {kind(mask.label) for masks in predictions.masks.values() for mask in masks}
    unmatched = sorted(label for label in set(suite.labels) if kind(label) not in theirs)
    note = (
        f"Labels count, and no mask is labelled {listed(unmatched)}, so all such spans count as leaked. "
        "If the model has other names for them, set label_map."
    )
    return [note] if unmatched else []


def save_coverage(run: Run, coverage: Coverage) -> None:
    """Rows about single spans go under `data/`. They hold ids and offsets, and no text."""
    for name in _TABLES:
        getattr(coverage, name).to_parquet(run.data(f"{name}.parquet"))
    facts = {name: getattr(coverage, name) for name in ("suite", "model", "notes", "pairs")}
    write_json(run.data("coverage.json"), facts)
    write_table(coverage.leaks, run.data("leaks.csv"))
    documents = coverage.documents
    write_table(documents.loc[~documents["predicted"], ["id"]], run.data("missing_predictions.csv"))


def load_coverage(run: Run) -> Coverage:
    """Load what the masks cover, as `mask` stored it.

    Parameters
    ----------
    run : Run
        The run that `open_run` gave.

    Returns
    -------
    Coverage
        `count` and `save_audit` take it as their `cells`.

    Examples
    --------
    >>> counts = wb.count(run, wb.load_coverage(run))
    """
    tables = {name: pd.read_parquet(run.stored(f"data/{name}.parquet")) for name in _TABLES}
    return Coverage(**tables, **read_json(run.data("coverage.json")))
