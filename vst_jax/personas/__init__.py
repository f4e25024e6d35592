"""Personas: Image-Chat's traits, the allow-list of voices, and the persona paper's classifiers."""
