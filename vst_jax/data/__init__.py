"""Readers of the public datasets, and `vst prepare`, which turns them into examples."""
