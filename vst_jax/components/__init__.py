"""What selectors, writers and classifiers have in common."""
