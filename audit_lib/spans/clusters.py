"""Which spans are no independent evidence: those that share a document, an identifier or a template."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from audit_lib.errors import InputError
from audit_lib.spans.documents import Document
from audit_lib.text import fold, listed

TEXT, TEMPLATE, DOCUMENT = "text", "template", "document"
_TITLE = re.compile(r"^(?:mr|mrs|ms|miss|mx|dr|prof)\.? ")
# A value is shared unless a spread as uneven as its own has less than this chance.
_EVEN = 0.1


def find_clusters(
    documents: Sequence[Document], groups: pd.DataFrame, named: Mapping[str, list[str]], templates: list[str]
) -> tuple[pd.DataFrame, str]:
    """Codes with a row a span, and a note that says what they are. `named` has the fields of `cluster`.

    Every `cluster_` and `link_` column widens intervals, and `min_count` applies to the `cluster_` ones too.
    `identifier` is only for telling who leaks.
    """
    document = np.repeat(np.arange(len(documents)), [len(one.spans) for one in documents])
    texts = [text for one in documents for text in _identifiers(one)]
    wording = [_wording(one) for one in documents]
    template = [own or wording[at] for own, at in zip(templates, document.tolist(), strict=True)]
    identifier = _codes(texts)
    columns: dict[str, np.ndarray] = {}
    if not texts:
        return pd.DataFrame({"identifier": identifier}), ""
    cells = [_codes(column.tolist()) for _, column in groups.items() if column.nunique() > 1]
    cells += [_codes(list(zip(*cells, strict=True)))] if len(cells) > 1 else []

    def add(kind: str, codes: np.ndarray, free: np.ndarray | bool = False) -> bool:
        """Spans that are `free` go by their document. A column that joins no two documents says nothing."""
        codes = pd.factorize(codes + np.where(free, (document + 1) * len(codes), 0))[0]
        joins = len(np.unique(codes * len(documents) + document)) > codes.max() + 1
        if joins:
            columns[f"{kind}_{len(columns)}"] = codes
        return joins

    def shared(codes: np.ndarray) -> np.ndarray:
        """For each span, whether its value is spread evenly over the groups of every attribute."""
        return np.all([_evenly_spread(codes, cell, document) for cell in cells], axis=0) & bool(cells)

    fields = {name: values for name, values in named.items() if name != DOCUMENT}
    implied: dict[str, list] = {TEMPLATE: template, TEXT: texts, "name": texts}
    for name, values in fields.items():
        # A template or an identifier is known even where no field names it.
        known = implied.get(name, [])
        if not (known or any(values)):
            raise InputError(f"cluster: no span or document has {name!r}. Check the spelling.")
        own = list(map(fold, values)) if any(values) and name != TEXT else known
        codes, missing = _codes(own), np.array([value == "" for value in own])
        if len(fields) > 1:
            add("link", codes, missing)
        add("cluster", codes, missing | (shared(codes) & (len(fields) > 1)))
    found = []
    if DOCUMENT not in named and (cells or not named):
        if TEXT not in named and add("cluster", identifier, shared(identifier)):
            found.append("identifier")
        for codes in _end_words(texts):
            if cells and add("link", codes, shared(codes) | _typical(codes, cells)):
                found.append("first or last word")
        if cells and TEMPLATE not in named and add("link", codes := _codes(template), shared(codes)):
            found.append(TEMPLATE)
    return pd.DataFrame({"identifier": identifier, **columns}), _note(list(named), list(dict.fromkeys(found)))


def _codes(values: Sequence) -> np.ndarray:
    seen: dict = {}
    return np.array([seen.setdefault(value, len(seen)) for value in values], dtype=np.int64)


def _identifiers(document: Document) -> list[str]:
    """`Lee` and `Dr Lee` are `ann lee` in a document that also has her in full."""
    own = [_TITLE.sub("", fold(document.text[start:end])) for start, end, _ in document.spans]
    labelled = list(zip((span.label for span in document.spans), own, strict=True))
    by_length = sorted(labelled, key=lambda pair: (len(pair[1]), pair))
    longest = {(label, word): text for label, text in by_length for word in text.split()}
    return [longest.get(pair, pair[1]) for pair in labelled]


def _wording(document: Document) -> int:
    """Equal for documents that differ only in their identifiers."""
    edges = [0, *(edge for span in sorted(document.spans) for edge in span[:2]), len(document.text)]
    return hash(tuple(document.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)))


def _end_words(texts: list[str]) -> Iterator[np.ndarray]:
    """Suites pair a few given names with a few family names, so words can recur where no whole name does."""
    firsts, lasts = [one.partition(" ")[0] for one in texts], [one.rpartition(" ")[2] for one in texts]
    for words in (firsts, lasts):
        if len(set(words)) < len(set(texts)):
            yield _codes(words)


def _evenly_spread(codes: np.ndarray, cell: np.ndarray, document: np.ndarray) -> np.ndarray:
    """For each span, whether its value falls across the cells as chance would have it (Pearson's test).

    Such a value weighs on every group alike, and so cancels out of a gap.
    """
    from scipy.special import chdtrc

    seen = pd.DataFrame({"code": codes, "cell": cell, "document": document}).drop_duplicates()
    counts = seen.groupby(["code", "cell"]).size().reset_index(name="size")
    code, place, size = counts.to_numpy().T
    weight, total = np.bincount(place, size) / size.sum(), np.bincount(code, size)
    statistic = np.maximum(np.bincount(code, size**2 / weight[place]) / total - total, 0)
    return ((np.bincount(code) > 1) & (chdtrc(len(weight) - 1, statistic) > _EVEN))[codes]


def _typical(codes: np.ndarray, cells: list[np.ndarray]) -> np.ndarray:
    """For each span, whether most of its group has its word. That is a trait of the group, not a draw."""
    alike = [pd.Series(codes).groupby([codes, cell]).transform("size").to_numpy() for cell in cells]
    return np.any([2 * own > np.bincount(cell)[cell] for own, cell in zip(alike, cells, strict=True)], axis=0)


def _note(named: list[str], found: list[str]) -> str:
    ways = [*("identifier" if name == TEXT else name for name in named if name != DOCUMENT), *found]
    if ways:
        effect = "So repeats within a group are not taken for independent evidence."
    elif named:
        effect = "Repeats across documents are not allowed for."
    else:
        effect = "No identifier or template recurs in one group more than in the others."
    return f"Intervals and tests are clustered by {listed([DOCUMENT, *ways], 9)}. {effect}"
