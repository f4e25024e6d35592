"""The pretrained base models, and the strict loader of their weights."""
