"""Our speed beside the peers', measured in turn in one run."""
