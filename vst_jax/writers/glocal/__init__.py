"""Glocal (Kim et al. 2018), and the five ways in which Prabhumoye et al. (2019) give it a persona."""
