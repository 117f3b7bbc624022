import random

import numpy as np
import pytest
from statsmodels.api import OLS
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.sandwich_covariance import cov_cluster_2groups

from audit_lib import fairness_report
from tests.support import main


def suite(rows):
    """Each row is a group, a name, a template and whether the name leaks."""
    gold = [
        {"id": own, "text": f"{name} is in note {template}.", "group": group, "spans": [(0, len(name))]}
        for own, (group, name, template, _) in enumerate(rows)
    ]
    return {own: [] if leaks else [(0, len(name))] for own, (_, name, _, leaks) in enumerate(rows)}, gold


def alarmed(masks, gold, **keys):
    return "breach" in set(fairness_report(masks, gold, **keys).comparisons["standing"])


FAIR = {
    "names": [(g, f"{g}{n:02}", t, g == "a" and n < 2) for g in "ab" for n in range(30) for t in range(16)],
    "templates": [
        (g, f"{g}{t}x{n}", f"{g}{t}", g == "a" and t < 2) for g in "ab" for t in range(9) for n in range(20)
    ],
    "words": [
        (g, f"{g}{i} {g}s{j}", 0, g == "a" and i < 2) for g in "ab" for i in range(10) for j in range(12)
    ],
}


@pytest.mark.parametrize(
    ("design", "said"), [("names", "identifier"), ("templates", "template"), ("words", "first or last word")]
)
def test_two_hard_names_templates_or_words_are_no_gap_however_often_they_recur(design, said):
    report = fairness_report(*suite(FAIR[design]))
    assert (
        "breach" not in set(report.comparisons["standing"]) and f"by document and {said}." in report.notes[-1]
    )
    assert alarmed(*suite(FAIR[design]), cluster="document")


@pytest.mark.slow
@pytest.mark.parametrize("cluster", [None, "template,text", ["template", "name"], "template"])
def test_many_hard_names_are_a_gap_in_templates_that_the_groups_share(cluster):
    rows = [(g, f"{g}{n:02}", t, g == "a" and n < 24) for g in "ab" for n in range(40) for t in range(30)]
    assert alarmed(*suite(rows), cluster=cluster)
    assert not alarmed(
        *suite([(g, name, t, name in ("a00", "a01")) for g, name, t, _ in rows]), cluster=cluster
    )


def test_a_title_or_a_name_that_a_whole_group_bears_hides_no_gap():
    ends = {"a": "Kaur", "b": "Singh"}
    rows = [
        (g, f"{'Ms' if n % 2 else 'Mrs'} {g}{n} {ends[g]}", 0, g == "a" and n < 20)
        for g in "ab"
        for n in range(40)
    ]
    assert alarmed(*suite(rows))


def test_one_person_in_32_notes_is_one_case_and_the_report_says_so(write, capsys):
    rows = [("a", "Ann Lee", t, True) for t in range(32)] + [("b", f"b{n}", n % 32, False) for n in range(64)]
    masks, gold = suite(rows)
    for document in gold[:32]:
        document["text"] += " Dr Lee"
        document["spans"].append((len(document["text"]) - 6, len(document["text"])))
    report = fairness_report(masks, gold)
    row = report.rates.iloc[0]
    assert (row["support"], row["low"]) == (1, pytest.approx(proportion_confint(1, 1, method="wilson")[0]))
    assert (report.worst_group, report.verdict, report.passed) == ("a", "cannot_say", False)
    assert "one person" in report.warnings[0] and "one person" in repr(report)
    assert "perhaps on one" in fairness_report(masks, gold, hide_counts_under=11).warnings[0]
    saved = write("masks.jsonl", [{"id": own, "spans": spans} for own, spans in masks.items()])
    words = ["--predictions", str(saved), "--cluster", "template", "--cluster", "text"]
    main(["spans", str(write("gold.jsonl", gold)), *words])
    said = capsys.readouterr().out
    assert "one person" in said and "by document, template and identifier." in said


def test_a_large_group_whose_leaks_are_one_persons_is_called_so():
    rows = [(g, f"{g}{n}", 0, False) for g in "ab" for n in range(40)] + [("a", "Ann", 0, True)] * 32
    assert "perhaps on one person" in fairness_report(*suite(rows)).warnings[0]


def test_two_ways_of_clustering_give_about_the_interval_of_statsmodels():
    """Ours is the more cautious. Either way alone would give about 0.7 of the width."""
    rng = random.Random(0)
    name, template = np.array([(rng.randrange(100), rng.randrange(80)) for _ in range(4000)]).T
    leaks = np.array([rng.random() for _ in name]) < 0.1 + 0.4 * (name % 2) + 0.4 * (template % 2)
    rows = [("a", f"n{one:02}", *rest) for one, *rest in zip(name, template, leaks, strict=True)]
    ours = fairness_report(*suite(rows), cluster="template,text").rates.iloc[0]
    fit = OLS(leaks.astype(float), np.ones(len(leaks))).fit()
    error = np.sqrt(cov_cluster_2groups(fit, name, template)[0].item())
    assert 1 <= (ours["high"] - ours["low"]) / (2 * 1.96 * error) <= 1.1


def few_names(**groups):
    """`a=(10, 7)` is 10 names in 4 notes each, of which 7 names always leak."""
    gold, masks = [], {}
    for group, (size, leaking) in groups.items():
        for name in range(size):
            for note in range(4):
                own, span = f"{group}-{name}-{note}", (2, 6, "PERSON")
                gold.append({"id": own, "text": f"{note} {group}{name:03}.", "group": group, "spans": [span]})
                masks[own] = [] if name < leaking else [span]
    return masks, gold


@pytest.mark.parametrize(
    ("groups", "verdict"),
    [
        ({"a": (10, 10), "b": (10, 0)}, "do_not_deploy"),
        ({"a": (20, 14), "b": (20, 1), "c": (20, 0)}, "do_not_deploy"),
        ({"a": (12, 11), "b": (40, 1), "c": (40, 2)}, "do_not_deploy"),
        ({"a": (40, 38), "b": (12, 0)}, "do_not_deploy"),
        ({"a": (10, 3), "b": (10, 0)}, "cannot_say"),
        ({"a": (9, 9), "b": (9, 0)}, "cannot_say"),
        ({"a": (29, 0), "b": (29, 0)}, "cannot_say"),
    ],
)
def test_few_names_can_show_a_plain_leak_and_cannot_pass(groups, verdict):
    report = fairness_report(*few_names(**groups), max_disparity=0.2)
    assert report.verdict == verdict
    assert set(report.comparisons.query("standing == 'breach'")["worse_group"]) <= {"a"}
