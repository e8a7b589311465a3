"""Metrics and their uncertainty. Statistics see predictions, never a model."""
