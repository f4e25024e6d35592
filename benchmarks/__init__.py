"""Measures our speed beside that of other libraries, in turn and in one run."""
