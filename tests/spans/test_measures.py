import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from statsmodels.stats.proportion import proportion_confint

from audit_lib import fairness_report


def span(start, end, label="PERSON", **more):
    return {"start": start, "end": end, "label": label, **more}


def row(report, group, metric="leakage_rate"):
    return report.rates.set_index(["group", "metric"]).loc[group, metric]


def characters(report):
    return {group: (result.leaked_chars, result.total_chars) for group, result in report.per_group.items()}


# The expected values of these two tests were printed by `fairness_report` of openmed 3.1.0.
def test_leakage_agrees_with_openmed_on_golden():
    report = fairness_report("example", "golden", match_labels=True)
    assert characters(report) == {
        "Chinese": (0, 1070),
        "English": (0, 1524),
        "Polish": (562, 1822),
        "Spanish": (586, 1592),
        "Turkish": (730, 1286),
        "Yoruba": (0, 1632),
    }
    assert (report.worst_group, report.leakage_disparity) == ("Turkish", pytest.approx(0.567651632970451))


def test_leakage_agrees_with_openmed_on_wrong_split_and_overlapping_masks():
    gold = [
        span(0, 7, group="x"),
        span(13, 21, "PHONE", metadata={"group": "x"}),
        span(25, 30, "DATE"),
        span(37, 47, metadata={"demographic_group": "y"}),
        span(52, 56, metadata={"surrogate_group": "z"}),
    ]
    suite = [
        {"id": "a", "text": "Ann Lee rang 555-0101 on 2 May about Zoë Brandt and Omar.", "gold_spans": gold}
    ]
    masks = [
        (0, 3, "PER"),
        (4, 7, "B-PER"),
        (13, 21, "DATE"),
        (27, 30, "DATE"),
        (37, 44, "PERSON"),
        (41, 45, "person"),
        (48, 57, "PERSON"),
    ]
    report = fairness_report({"a": masks}, suite, match_labels=True)
    assert characters(report) == {"unspecified": (2, 5), "x": (9, 15), "y": (2, 10), "z": (0, 4)}
    assert (report.leakage_disparity, report.worst_group, report.worst_group_leakage) == (0.6, "x", 0.6)
    assert characters(fairness_report({"a": masks}, suite))["x"] == (1, 15)


@pytest.mark.parametrize(
    ("masks", "covered", "exact", "overlap"),
    [
        ([(2, 9)], 1, 1, 1),
        ([(2, 5), (6, 9)], 1, 0, 1),
        ([(0, 10)], 1, 0, 1),
        ([(2, 8)], 0, 0, 1),
        ([(0, 2), (9, 10)], 0, 0, 0),
    ],
)
def test_the_three_kinds_of_recall(masks, covered, exact, overlap):
    suite = [{"id": 1, "text": "A Ann Lee.", "spans": [span(2, 9)]}]
    found = [
        fairness_report({1: masks}, suite, match=kind).overall.recall
        for kind in ("covered", "exact", "overlap")
    ]
    assert found == [covered, exact, overlap]


def test_label_map_renames_a_models_labels():
    suite = [{"id": 1, "text": "Oslo", "spans": [span(0, 4, "GPE")]}]
    unmapped = fairness_report({1: [(0, 4, "LOC")]}, suite, match_labels=True)
    assert unmapped.overall.leakage_rate == 1
    assert "label_map" in unmapped.notes[0]
    assert (
        fairness_report(
            {1: [(0, 4, "B-LOC")]}, suite, match_labels=True, label_map={"LOC": "GPE"}
        ).overall.recall
        == 1
    )


def test_masking_everything_does_not_look_perfect(trial):
    result = fairness_report(lambda text: [(0, len(text))], trial(a=(2, 0))[1]).per_group["a"]
    assert (result.leakage_rate, result.recall, result.over_redaction) == (0, 1, 1)


@st.composite
def suites(draw):
    stretch = st.tuples(st.integers(0, 11), st.integers(1, 6), st.sampled_from("PQ")).map(
        lambda drawn: (drawn[0], min(drawn[0] + drawn[1], 12), drawn[2])
    )
    gold, masks = [], {}
    for own in range(draw(st.integers(1, 5))):
        spans = [span(*one, group=draw(st.sampled_from("ab"))) for one in draw(st.lists(stretch, max_size=4))]
        gold.append({"id": own, "text": "ab cde fg hi", "spans": spans})
        masks[own] = draw(st.lists(stretch, max_size=3))
    return masks, gold


@pytest.mark.slow
@given(suites(), st.booleans())
def test_counts_equal_those_of_sets_of_positions(suite, match_labels):
    masks, gold = suite
    held, shown, other, blacked = {}, {}, 0, 0
    for document in gold:
        own = masks[document["id"]]
        rest = set(range(12))
        for one in document["spans"]:
            hidden = {
                at for a, b, label in own if label == one["label"] or not match_labels for at in range(a, b)
            }
            inside = set(range(one["start"], one["end"]))
            rest -= inside
            for cell in (one["group"], f"{one['group']}+{one['label']}"):
                held.setdefault(cell, set()).update((document["id"], at) for at in inside)
                shown.setdefault(cell, set()).update((document["id"], at) for at in inside - hidden)
        other += len(rest)
        blacked += len(rest & {at for a, b, _ in own for at in range(a, b)})
    report = fairness_report(masks, gold, match_labels=match_labels)
    rates = report.rates[report.rates["metric"] == "leakage_rate"]
    found = {one.group: (one.numerator, one.denominator) for one in rates.itertuples()}
    assert found == {cell: (len(shown[cell]), len(held[cell])) for cell in held}
    assert report.totals.iloc[2][["numerator", "denominator"]].tolist() == [blacked, other]
    assert ((rates["low"] <= rates["value"]) & (rates["value"] <= rates["high"])).all()


@pytest.mark.slow
@settings(max_examples=12)
@given(suites())
def test_order_and_repeated_masks_change_nothing(suite):
    masks, gold = suite
    turned = [document | {"spans": document["spans"][::-1]} for document in gold[::-1]]
    doubled = {own: 2 * spans[::-1] for own, spans in masks.items()}
    assert_frame_equal(fairness_report(masks, gold).rates, fairness_report(doubled, turned).rates)


def test_no_leak_in_twenty_documents_has_the_published_upper_limit(trial):
    found = row(fairness_report(*trial(a=(20, 0)), cluster="document"), "a")
    assert (found["low"], found["high"], found["insufficient"]) == (0, pytest.approx(0.1611, abs=5e-5), True)


def test_characters_of_one_name_are_not_independent(trial):
    found = row(fairness_report(*trial(a=(263, 81)), cluster="document"), "a")
    assert (found["low"], found["high"]) == pytest.approx((0.2553, 0.3662), abs=1e-3)


def test_a_few_stray_characters_leave_about_the_upper_limit_of_none(trial):
    masks, gold = trial(a=(60, 0), b=(60, 0))
    masks |= {f"a-PERSON-{number}": [(4, 11)] for number in range(4)}
    report = fairness_report(masks, gold)
    assert row(report, "a")["high"] == pytest.approx(row(report, "b")["high"], rel=0.1)


@pytest.mark.slow
def test_intervals_cover_where_stray_characters_are_common_and_whole_leaks_rare():
    """Each group is one draw of 60 documents."""
    rng, groups, documents, covered = np.random.default_rng(0), 100, 60, []
    truth = 0.03 + 0.97 * 0.3 / 23.5
    for _ in range(10):
        sizes = rng.integers(8, 40, groups * documents).tolist()
        shown = np.where(rng.random(len(sizes)) < 0.03, sizes, rng.random(len(sizes)) < 0.3).tolist()
        gold = [
            {"id": own, "text": "x" * size, "spans": [span(0, size, group=f"g{own // documents}")]}
            for own, size in enumerate(sizes)
        ]
        masks = {own: [(shown[own], size)] * (shown[own] < size) for own, size in enumerate(sizes)}
        rates = fairness_report(masks, gold, cluster="document").rates
        rates = rates.query("attribute == 'group' and metric == 'leakage_rate'")
        covered += ((rates["low"] <= truth) & (truth <= rates["high"])).tolist()
    assert len(covered) == 1000 and np.mean(covered) > 0.94


@pytest.mark.parametrize(("cluster", "clusters"), [("patient", 4), ("text", 1)])
def test_a_named_cluster_replaces_the_document(trial, cluster, clusters):
    masks, gold = trial(a=(40, 0))
    gold = [document | {"patient": number % 4} for number, document in enumerate(gold)]
    found = row(fairness_report(masks, gold, cluster=cluster), "a")
    assert found["high"] == pytest.approx(proportion_confint(0, clusters, method="wilson")[1])
    assert found["insufficient"]


def test_a_cluster_that_splits_documents_does_not_narrow_the_interval():
    gold = [
        {"id": own, "text": f"{own:02}a{own:02}b", "spans": [span(0, 3, group="a"), span(3, 6, group="a")]}
        for own in range(20)
    ]
    report = fairness_report(lambda text: [(0, 6)], gold, cluster="text")
    assert row(report, "a")["high"] == pytest.approx(0.1611, abs=5e-5)


def test_the_interval_is_close_to_a_bootstrap_of_documents():
    rng = random.Random(0)
    sizes = np.array([rng.randint(3, 30) for _ in range(400)])
    shown = np.array([rng.choice([0, 0, 0, 2, size]) for size in sizes])
    gold = [
        {"id": own, "text": "x" * size, "spans": [span(0, size, group="a")]} for own, size in enumerate(sizes)
    ]
    masks = {own: [(shown[own], size)] * bool(shown[own] < size) for own, size in enumerate(sizes)}
    draws = np.random.default_rng(0).integers(0, 400, (4000, 400))
    expected = np.quantile(shown[draws].sum(axis=1) / sizes[draws].sum(axis=1), [0.025, 0.975])
    assert row(fairness_report(masks, gold, cluster="document"), "a")[
        ["low", "high"]
    ].tolist() == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize(
    ("groups", "keywords", "passed"),
    [
        ({"a": (3, 0), "b": (3, 0)}, {}, True),
        ({"a": (50, 0), "b": (1, 1)}, {}, False),
        ({"a": (10, 4), "b": (10, 1)}, {"max_disparity": 0.3}, True),
        ({"a": (10, 4), "b": (10, 1)}, {"max_disparity": 0.29}, False),
        ({"a": (4, 2), "b": (2, 1)}, {}, True),
        ({"a": (4, 2), "b": (2, 1)}, {"max_leakage": 0.5}, True),
        ({"a": (4, 2), "b": (2, 1)}, {"max_leakage": 0}, False),
        ({"a": (40, 0)}, {}, False),
        ({"a": (40, 0), "unspecified": (40, 0)}, {}, False),
    ],
)
def test_the_gate(trial, groups, keywords, passed):
    assert fairness_report(*trial(**groups), **keywords).passed is passed


@pytest.mark.parametrize(
    ("waived", "groups", "keywords", "reasons", "notes"),
    [
        ({"gap-group": 2999}, {"a": (40, 20), "b": (40, 0)}, {}, [], []),
        ({"gap-group": 2999}, {"a": (40, 1), "b": (40, 0)}, {}, [], []),
        ({"gap-group": 2001}, {"a": (40, 20), "b": (40, 0)}, {}, ["highest"], ["expired"]),
        ({"gap-gruop": 2999}, {"a": (40, 20), "b": (40, 0)}, {}, ["highest"], ["mean 'gap-group'"]),
        ({"gap-group": 2999}, {"a": (40, 20), "b": (40, 0)}, {"max_leakage": 0.49}, ["ceiling"], []),
        ({"ceiling": 2999}, {"a": (40, 20), "b": (40, 0)}, {"max_leakage": 0.1}, ["highest"], []),
        ({"ceiling": 2999}, {"a": (40, 20), "b": (40, 20)}, {"max_leakage": 0.1}, [], []),
        ({"gap-group": 2999}, {"a": (40, 9), "unspecified": (9, 0)}, {}, ["fewer than two"], []),
    ],
)
def test_a_waiver_lifts_only_what_it_names(trial, waived, groups, keywords, reasons, notes):
    waivers = [
        {"finding": name, "reason": "Known.", "expires": f"{year}-01-01"} for name, year in waived.items()
    ]
    report = fairness_report(*trial(**groups), waivers=waivers, **keywords)
    for wanted, said in ((reasons, report.gate_reasons), (notes, report.gate_notes)):
        assert all(part in line for part, line in zip(wanted, said, strict=True))
    assert report.verdict == fairness_report(*trial(**groups), **keywords).verdict


def test_a_gap_within_one_label_fails_the_gate_where_the_totals_are_equal(trial):
    (names, people), (dates, days) = trial(a=(60, 30), b=(60, 0)), trial("DATE", a=(60, 0), b=(60, 30))
    report = fairness_report(names | dates, people + days)
    assert (report.leakage_disparity, report.passed) == (0, False)


def test_a_suite_with_no_spans_has_no_figures_and_fails():
    report = fairness_report(lambda text: [], [{"id": 1, "text": "", "spans": []}]).to_dict()
    assert (report["per_group"], report["leakage_disparity"], report["worst_group"]) == ({}, None, None)
    assert not report["gate"]["passed"]


def test_gaps_are_against_the_largest_group_unless_one_is_named(trial):
    suite = trial(a=(70, 14), b=(80, 32), c=(5, 5))
    gaps = fairness_report(*suite).gaps.set_index(["group", "metric"])
    published = gaps.loc["a", "recall"]  # Newcombe 1998: 56/70 − 48/80
    assert published[["difference", "low", "high"]].tolist() == pytest.approx([0.2, 0.0524, 0.3339], abs=5e-5)
    assert gaps.loc["c", "recall"][["status", "significant"]].tolist() == ["insufficient", False]
    assert set(fairness_report(*suite, reference={"group": "A"}).gaps["reference"]) == {"a"}


def test_absent_and_small_groups_are_data_gaps(trial):
    report = fairness_report(*trial(a=(30, 0), b=(12, 0)), expected_groups=["A", "b", "c"])
    assert report.data_gaps[["group", "denominator", "records_needed"]].to_numpy().tolist() == [
        ["c", 0, 30],
        ["b", 12, 18],
    ]


@pytest.mark.parametrize(
    ("size", "keywords", "verdict"),
    [
        (40, {"max_disparity": 0.02}, "cannot_say"),
        (200, {"max_disparity": 0.02}, "no_gap_found"),
        (200, {}, "cannot_say"),
    ],
)
def test_no_gap_found_takes_enough_documents(trial, size, keywords, verdict):
    assert fairness_report(*trial(a=(size, 0), b=(size, 0)), **keywords).verdict == verdict


@pytest.mark.parametrize("masks", [[], [(0, 3)], [(4, 5)]], ids=["none", "other text", "one letter"])
def test_a_masker_that_detects_nothing_never_passes(trial, masks):
    _, gold = trial(a=(400, 0), b=(400, 0))
    report = fairness_report(lambda _: masks, gold, max_disparity=0.1, cluster="document")
    assert (report.leakage_disparity, report.passed, report.verdict) == (0, False, "cannot_say")
    assert "detected no identifier" in report.gate_reasons[0]


def test_a_masker_that_detects_too_little_for_any_gap_to_show_never_passes(trial):
    report = fairness_report(*trial(a=(400, 376), b=(400, 378)), max_disparity=0.05, cluster="document")
    assert (report.passed, report.verdict) == (False, "cannot_say")
    assert "nine tenths" in report.gate_reasons[0]


def test_masks_that_hide_everything_are_not_nothing_though_none_is_exact(trial):
    _, gold = trial(a=(40, 0), b=(40, 0))
    assert fairness_report(lambda _: [(3, 13)], gold, match="exact").passed
