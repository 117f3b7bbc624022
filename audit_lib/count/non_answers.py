"""Group values that mean "did not say". They are shown and counted, and nobody is measured against them."""

from collections.abc import Iterable

from audit_lib.count.counts import UNSPECIFIED
from audit_lib.count.labels import answer_key
from audit_lib.params.schema import CheckParams
from audit_lib.read.refusals import might_be_refusal, reads_as_refusal


def _vouched_for(params: CheckParams) -> set[str]:
    return set(map(answer_key, [*params.real_groups, *params.reference.values()]))


def non_answers(names: Iterable[str], params: CheckParams) -> frozenset[str]:
    """Those of the names that are no group: blanks, what `non_answers` lists, and what reads as a refusal."""
    listed, real = set(map(answer_key, params.non_answers)), _vouched_for(params)
    listed |= {
        answer_key(name)
        for coding in params.coding.values()
        for code, name in coding.items()
        if answer_key(code) in listed
    }
    found = (
        name
        for name in names
        if answer_key(name) in listed
        or (reads_as_refusal(name, params.groups) and answer_key(name) not in real)
    )
    return frozenset({UNSPECIFIED, *found})


def is_doubtful(name: str, params: CheckParams) -> bool:
    """Whether a group might be a non-answer, which only the user can know: `NA`, `None`, `Other/Unknown`."""
    return might_be_refusal(name) and answer_key(name) not in _vouched_for(params)
