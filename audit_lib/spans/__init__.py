"""What only the audit of a de-identification model needs. Its stages import one way:

documents, formats, suite ─▶ models ─▶ coverage ─▶ rates ─▶ report ─▶ findings ─▶ measuring

Its comparisons, gate, conclusion and pages are those of every audit.
"""
