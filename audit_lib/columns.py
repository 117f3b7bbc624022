"""The columns of each stored table. A table has them all, in this order, whatever was audited.

Protecting small counts may add the marks `hidden` and `rounded` at the end.
"""

from typing import Any

import numpy as np
import pandas as pd

_TEXT = ("segment", "segment_of", "level", "limit_unit", "held_by", "masked_group", "rival", "worst_stratum")
_FLAGS = ("swollen", "disagree", "never_negative", "past_critical", "few")
# What a column holds where it does not apply. Any other holds NaN.
_UNUSED: dict[str, Any] = dict.fromkeys(_TEXT) | dict.fromkeys(_FLAGS, False)
_UNUSED |= {"scale": "share", "role": "listed"}

_EVIDENCE = "low high status significant p_value p_adjusted limit bound records_to_settle"
_RATES = """attribute group metric numerator denominator value low high insufficient support effective
    binning_error segment_of people scale sd weighted least_squares never_negative represented
    segment level"""
_CONFUSION = """attribute group first_attribute second_attribute first_group second_group unspecified
    people selected tp fp fn tn level"""
_GAPS = f"""attribute group reference metric difference {_EVIDENCE} past_limit ratio ratio_low ratio_high
    segment level standardised standardised_low standardised_high stated_limit limit_unit weighted disagree"""
_COMPARISONS = """truth kind attribute group metric reference
    group_numerator group_denominator group_value group_low group_high group_effective group_people
    reference_numerator reference_denominator reference_value reference_low reference_high reference_effective
    reference_people unspecified value low high bound worse limit status p_value p_adjusted significant
    records_to_settle shortfall shortfall_to_pass exact_p one_selection standing
    difference difference_low difference_high segment single role past_limit past_critical
    group_represented reference_represented segment_of level scale
    group_sd reference_sd stated_limit limit_unit swollen group_weighted reference_weighted disagree"""
_STRATIFIED = """attribute group reference odds_ratio low high p_value agreement_p pooled_odds_ratio pooled_p
    difference pooled_difference overlap insufficient worst_stratum worst_group worst_rate worst_other_rate
    worst_p significant pooled_significant strata_differ few reading masked_group"""

_DECLARED = {
    "rates": _RATES,
    "outcome_rates": _RATES,
    "confusion": _CONFUSION,
    "outcome_confusion": _CONFUSION,
    "gaps": _GAPS,
    "outcome_gaps": _GAPS,
    "impact": f"""attribute group reference ratio {_EVIDENCE} shortfall shortfall_to_pass exact_p
        one_selection reason past_limit segment level""",
    "harm_ratios": f"""attribute group reference ratio {_EVIDENCE} reason past_limit metric truth
        segment level""",
    "comparisons": _COMPARISONS,
    "further_comparisons": f"""{_COMPARISONS} basis scope required decides against_reference large overlap
        raw_scope raw raw_low raw_high raw_rows fewest_people""",
    "parity": """attribute statistical_parity_difference equalised_odds_difference verdict status
        statistical_parity_highest statistical_parity_lowest statistical_parity_status
        equalised_odds_metric equalised_odds_highest equalised_odds_lowest equalised_odds_status held_by""",
    "data_gaps": "attribute group metric denominator records_needed records_to_settle level",
    "exclusions": "attribute group fate rows read",
    "stratified": _STRATIFIED,
    "stratified_others": _STRATIFIED,
    "adjusted": """attribute group reference difference low high p_value raw raw_low raw_high overlap
        sampled significant few reading masked_group rival rival_gap level""",
    "thresholds": "attribute group threshold selection_rate ratio tpr fpr tpr_gap fpr_gap insufficient today",
    "segments": """segment_of segment people attribute group reference truth level kind metric value low high
        limit standing""",
    "classes": "attribute group label decision people records",
    "changes": """truth attribute group reference metric level scale segment before after change low high
        p_value p_adjusted significant widened worse breach cause""",
    "twins": """attribute group reference against in_favour p_value significant segment sets p_adjusted
        difference low high bound shift shift_low shift_high shift_standardised shift_p_value
        shift_significant shift_breach worse higher confounded by_name breach cleared""",
    "pay_gaps": "segment_of segment component figure women men gap reaches_limit fewest smallest_count step",
    # Causes and repairs
    "decomposition": "attribute group reference scale factor part low high",
    "remedies": """attribute group remedy people cost gap_before gap_after after_low after_high reference
        limit standing share_of_pay cost_to_close""",
    "repairs": """repair attribute group reference measure before after change low high after_low after_high
        fewest decisions""",
    "direct_use": """attribute takes group reference rows flips share low high permitted change change_low
        change_high decided found""",
    "probe": "attribute group auc low high p_value p_adjusted found reading estimator",
    "probe_importance": "attribute feature importance alone predicts",
    "label_effects": """attribute group reference odds_ratio odds_low odds_high rate reference_rate gap low
        high p_value outcome_rate outcome_reference_rate outcome_gap outcome_low outcome_high excess
        excess_low excess_high excess_p odds_excess_p overlap others_held labelled reference_labelled
        labelled_low labelled_high features gap_without without_low without_high cancels formula p_adjusted
        reading outcome_trusted learner""",
    "shap": "attribute group reference feature share gap importance explainer sampled",
    "neutralised": """attribute feature group reference gap gap_without move low high chance drives sampled
        role share ratio ratio_without reveals joint in_joint earned earned_low earned_high refitted_gap
        retrained_gap retrained_low retrained_high auc retrained_auc because justified""",
    "patterns": """attribute group reference pattern gap low high p_value other_gap p_adjusted found truth
        one_cut basis cut reference_cut agreement held_gap held_low held_high permitted auc shortfall affected
        affected_low affected_high pooled lenient expected observed observed_error""",
    "missingness": """attribute feature group reference blanks rows reference_blanks reference_rows share
        reference_share gap low high p_value is_input p_adjusted found filled reference_filled""",
    "slices": """slice other_slice attribute group first_attribute first_group second_attribute second_group
        third_attribute third_group harmed spared rows other_harmed other_rows rate other_rate gap low high
        p_value truth p_adjusted found accounted_for insufficient population_share""",
    "repair_verdicts": """repair attribute group reference attribute_aware result verdict breaches remark
        performance_change selection_change treats_cause cause family pick finalist harm truth auc caught
        caught_change ratio ratio_change saved earlier_cost""",
    "skipped": "check needs reason",
}
COLUMNS = {name: columns.split() for name, columns in _DECLARED.items()}
MARKS = ("hidden", "rounded")
# Each CSV export ends with these.
PROVENANCE = ("protocol_version", "data_sha256", "model_version")


def fixed(name: str, table: pd.DataFrame | dict[str, np.ndarray]) -> pd.DataFrame:
    """The table with exactly the columns of `name`, and its marks. One with no columns stays without."""
    if not (given := list(table)):
        return pd.DataFrame()
    rows = len(table[given[0]])
    columns = {
        column: table[column] if column in table else _unused(column, rows)
        for column in (*COLUMNS[name], *filter(given.__contains__, MARKS))
    }
    return pd.DataFrame(columns, copy=False)


def _unused(column: str, rows: int) -> np.ndarray:
    value = _UNUSED.get(column, np.nan)
    return np.full(rows, value, dtype=object if isinstance(value, str) else None)
