title: New York City Local Law 144
citation: Local Law 144 of 2021 and its rules, 6 RCNY § 5-300 and following
as_of: 2026-12-25
unaudited: >-
  The law requires an independent auditor. The tables are material for that auditor, and are not
  a bias audit under the law by themselves.
caution: The law sets no pass mark for these figures, so none is shown.
wants: [sex, race]
publish: true
small_share: 0.02
records:
  - view: publication
    title: About this audit
  - view: selection_rates
    title: Selection rates and impact ratios
  - view: scoring_rates
    title: Scoring rates and impact ratios
