"""Readers, photo features, the prepared dataset and its batches."""
