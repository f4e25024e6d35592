"""Flax modules and the loader of their pretrained weights."""
