"""Chen et al. (2021): concept selection with commonsense knowledge."""
