"""The `vst` command: one file a verb, flags in, one library call."""
