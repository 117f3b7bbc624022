"""The audit of de-identification models. Its stages import one way:

documents, formats, suite ─▶ models ─▶ coverage ─▶ rates ─▶ report ─▶ findings ─▶ measuring
"""
