"""BART as a story writer, as in Chen et al. (2021)."""
