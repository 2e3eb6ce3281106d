"""Metrics, verdicts and audits."""
