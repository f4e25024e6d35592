"""Scores stories with the metrics and the protocols of the published results."""
