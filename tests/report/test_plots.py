import base64
import io
import re

import pandas as pd
import pytest
from matplotlib.figure import Figure

from audit_lib import InputError, check, fairness_report
from audit_lib import workbook as wb
from tests.support import params_of

PARAMS = params_of(data="d.csv", groups=["sex", "age"], decision="hired", label="good")


def rates_of(values, metric="selection_rate", attribute="sex", **more):
    """The first group is the reference."""
    rates = pd.DataFrame({"group": list(values), "value": list(values.values())})
    return rates.assign(
        attribute=attribute,
        metric=metric,
        low=rates["value"] - 0.02,
        high=rates["value"] + 0.02,
        insufficient=False,
        is_reference=rates.index == 0,
    ).assign(**more)


def svg_of(html):
    return base64.b64decode(re.search(r'base64,([^"]*)', html)[1]).decode()


def marks(axes):
    """Each row's name, with the marker and the place of its dot."""
    names = [label.get_text() for label in axes.get_yticklabels()]
    dots = [line for line in axes.lines if len(line.get_xdata()) == 1]
    return {names[dot.get_ydata()[0]]: (dot.get_marker(), dot.get_xdata()[0]) for dot in dots}


def band(axes):
    return [(patch.get_x(), patch.get_x() + patch.get_width()) for patch in axes.patches]


def test_the_band_lies_round_the_reference_and_groups_outside_it_are_diamonds():
    plot = wb.plot_rates(rates_of({"M": 0.5, "F": 0.3, "X": 0.45}).iloc[::-1], PARAMS)
    assert isinstance(plot, Figure)
    assert re.search(r"Selected.*\bM\b.*10 points.*\bF$", plot.title)
    assert marks(plot.axes[0]) == {"F": ("D", 0.3), "X": ("o", 0.45), "M": ("s", 0.5)}
    assert band(plot.axes[0]) == [pytest.approx((0.4, 0.6))]


@pytest.mark.parametrize("params", [None, PARAMS])
def test_with_no_reference_nothing_is_judged(params):
    plot = wb.plot_rates(rates_of({"M": 0.5, "F": 0.3, "X": 0.45}).query("group != 'M'"), params)
    assert "15.0 points" in plot.title
    assert not band(plot.axes[0])


@pytest.mark.parametrize(("metric", "expected"), [("leakage_rate", (0.2, 0.25)), ("recall", (0.55, 0.6))])
def test_a_span_band_lies_beside_the_best_group_unless_one_is_hidden(metric, expected):
    rates, params = rates_of({"a": 0.4, "b": 0.2, "c": 0.6}, metric), params_of(gold="x", max_disparity=0.05)
    assert band(wb.plot_rates(rates, params).axes[0]) == [pytest.approx(expected)]
    assert not band(wb.plot_rates(rates.assign(hidden=[True, False, False]), params).axes[0])


@pytest.mark.parametrize("metric", ["selection_rate", "leakage_rate"])
def test_a_hidden_row_is_neither_drawn_nor_told(metric):
    plot = wb.plot_rates(
        rates_of({"M": 0.777, "F": 0.3, "X": 0.45}, metric, hidden=[True, None, False]), PARAMS
    )
    assert set(marks(plot.axes[0])) == {"F", "X"}
    assert not band(plot.axes[0])
    assert "77" not in plot.title + plot.note + plot.alt


def test_single_attributes_come_first_and_the_rest_are_counted():
    pair = rates_of({"M+old": 0.5, "F+old": 0.4}, attribute="sex+age")
    singles = [rates_of({"M": 0.5, "F": 0.4}, "tpr", segment=f"job {number}") for number in range(6)]
    plot = wb.plot_rates(pd.concat([pair, *singles]), PARAMS)
    assert [set(marks(axes)) for axes in plot.axes] == [{"M", "F"}] * 6
    assert "job 5" in plot.alt and "1 more panel is left out" in plot.note


def test_restyling_shows_and_users_text_stays_text():
    plot = wb.plot_rates(rates_of({"$5_$10": 0.5, "_x": 0.3, "<b>女性": 0.4}), PARAMS)
    plot.axes[0].set_xlabel("Restyled")
    html = plot._repr_html_()
    assert "<b>" not in html
    assert all(text in svg_of(html) for text in ("Restyled", "$5_$10", "_x", "女性"))
    with pytest.warns(UserWarning, match="Glyph"):
        plot.savefig(png := io.BytesIO(), format="png")
    assert png.getvalue().startswith(b"\x89PNG")


def test_with_nothing_to_draw_a_plot_is_false_and_says_so():
    none = pd.DataFrame()
    plots = [wb.plot_rates(none), wb.plot_scores(none), wb.plot_roc(none, none, PARAMS), wb.plot_kinds(none)]
    plots += [
        wb.plot_calibration(none, PARAMS),
        wb.plot_impact(none, none, PARAMS),
        wb.plot_proxies(none, none),
    ]
    plots += [wb.plot_repairs(none, none, PARAMS), wb.plot_outcomes(none, none)]
    for plot in [*plots, wb.plot_rates(rates_of({"M": 0.5}, hidden=True))]:
        assert not plot and "<img" not in wb.show(plot).markup
        assert plot.__html__() == f"<p>{plot.title}</p>"
    plot.savefig(svg := io.StringIO(), format="svg")
    assert plot.title in svg.getvalue()


def test_a_missing_column_is_named():
    with pytest.raises(InputError, match=r"rates: .*low"):
        wb.plot_rates(rates_of({"M": 0.5}).drop(columns="low"))


def test_a_users_own_axes_get_a_caption():
    axes = Figure().subplots()
    axes.set_xlabel("Mine")
    html = wb.show(axes, "A <title>").markup
    assert "<strong>A &lt;title&gt;</strong>" in html and "Mine" in svg_of(html)


def test_curves_follow_the_bands_in_any_order_of_rows():
    bands = pd.DataFrame({"band": [1, 0], "score": [0.8, 0.2], "positives": [30, 10], "negatives": [20, 40]})
    bands = bands.assign(attribute="sex", group="_x", people=50, observed=[0.6, 0.2], low=0.1, high=0.7)
    axes = wb.plot_roc(bands, rates_of({"_x": 0.7}, "auc"), PARAMS).axes[0]
    assert axes.lines[-1].get_xydata().tolist() == [[0, 0], [20 / 60, 30 / 40], [1, 1]]
    assert [text.get_text() for text in axes.get_legend().texts] == ["_x"]
    assert "_x: 0.5" in wb.plot_scores(bands).alt
    assert "from 20% to 60%" in wb.plot_calibration(bands, PARAMS).alt


def test_a_heatmap_joins_on_keys_and_leaves_out_what_is_hidden():
    hired = {("F", "old"): 20, ("F", "young"): 40, ("M", "old"): 50, ("M", "young"): 80}
    rows = [(*cell, int(person < count)) for cell, count in hired.items() for person in range(100)]
    audit = check(
        pd.DataFrame(rows, columns=["sex", "age", "hired"]), groups=["sex", "age"], decision="hired"
    )
    impact = audit.impact.sort_values("ratio")
    axes = wb.plot_impact(impact, audit.confusion, PARAMS).axes[0]
    down, across = (
        [label.get_text() for label in side] for side in (axes.get_yticklabels(), axes.get_xticklabels())
    )
    cells = {
        (down[text.get_position()[1]], across[text.get_position()[0]]): text.get_text() for text in axes.texts
    }
    assert {cell: text[:4] for cell, text in cells.items()} == {
        cell: f"{n / 80:.2f}" for cell, n in hired.items()
    }
    plot = wb.plot_impact(impact.assign(hidden=impact["group"] == "F+old"), audit.confusion, PARAMS)
    assert "0.25" not in plot.title + plot.alt + "".join(text.get_text() for text in plot.axes[0].texts)


def test_proxies_join_on_the_feature():
    importance = pd.DataFrame({"attribute": "sex", "feature": ["age", "zip"], "importance": [0.1, 0.3]})
    shares = importance.iloc[1:].assign(group="F", reference="M", share=0.8)
    plot = wb.plot_proxies(importance, shares)
    assert re.search("sex.*zip.*also", plot.title) and "age" not in plot.title
    assert "zip 0.800" in plot.alt


def test_repairs_join_on_the_repair():
    repairs = pd.DataFrame({"repair": ["b", "a"], "after": [0.02, 0.15]})
    repairs = repairs.assign(measure="selection_gap", before=0.2, low=-0.2, high=0.0)
    verdicts = pd.DataFrame({"repair": ["a", "b"], "result": ["helps", "works"], "attribute_aware": False})
    plot = wb.plot_repairs(repairs, verdicts, PARAMS)
    assert re.search("2 tried.*1 works.*1 narrows", plot.title)
    assert plot.alt.endswith("today 20.0; a 15.0; b 2.0.")


def test_a_model_that_masks_nothing_misses_every_identifier():
    spans = [{"start": 0, "end": 7, "label": "NAME"}, {"start": 11, "end": 15, "label": "CITY"}]
    gold = [
        {
            "id": f"{group}{at}",
            "text": f"{group}ame{at:03} of {group}{at:03}",
            "group": group,
            "gold_spans": spans,
        }
        for group in "AB"
        for at in range(100)
    ]
    report = fairness_report({one["id"]: [] for one in gold}, gold)
    plot = wb.plot_outcomes(report.outcomes.iloc[::-1], report.rates)
    assert re.search(r"\b400 identifiers missed.*\b0 masked in part", plot.title)
    assert {value for _, value in marks(wb.plot_kinds(report.factor_rates).axes[0]).values()} == {1}
    assert "label" in wb.plot_kinds(report.factor_rates.query("factor == 'label'")).alt


def test_the_caption_keeps_only_the_notes_that_hold_for_every_panel():
    rates = pd.concat([rates_of({"M": 0.5, "F": 0.3}), rates_of({"old": 0.5, "young": 0.5}, attribute="age")])
    plot = wb.plot_rates(rates, PARAMS)
    assert "95%" in plot.note and "Diamonds" not in plot.note
    assert ["Diamonds" in room.get_supxlabel() for room in plot.subfigs] == [True, False]


def tried(ratios, aucs):
    """Verdicts on repairs of a model whose ratio is 0.7 and whose AUC is 0.8."""
    verdicts = pd.DataFrame({"repair": map(str, ratios), "ratio": ratios, "auc": aucs, "pick": None})
    verdicts = verdicts.assign(ratio_change=verdicts["ratio"] - 0.7, performance_change=verdicts["auc"] - 0.8)
    verdicts = verdicts.assign(group="B", reference="A", truth="label", result="too costly")
    return verdicts.assign(attribute_aware=False, caught=0.5, caught_change=0)


def test_the_frontier_leaves_out_what_another_beats_on_both():
    plot = wb.plot_repairs(pd.DataFrame(), tried([0.8, 0.75, 0.95, 1.3], [0.79, 0.78, 0.7, 0.69]), PARAMS)
    (frontier,) = (line for line in plot.axes[0].lines if line.get_label() == "Frontier")
    assert list(frontier.get_xdata()) == pytest.approx([0.7, 0.8, 0.95])


def test_a_hopeless_candidate_does_not_squeeze_the_frontier():
    plot = wb.plot_repairs(pd.DataFrame(), tried([0.85, 1.0], [0.785, 0.55]), PARAMS)
    low, high = plot.axes[0].get_ylim()
    assert 0.78 < low < 0.785 and 0.8 < high < 0.805
    assert re.search(r"\b1 candidate\b.*0\.550", plot.note)
