"""Each paper's systems and tables, and `vst reproduce`."""
