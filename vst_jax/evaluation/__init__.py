"""Metrics, and the protocols of the published figures."""
