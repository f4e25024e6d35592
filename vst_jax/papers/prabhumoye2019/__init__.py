"""Prabhumoye et al. (2019): stories in a persona."""
