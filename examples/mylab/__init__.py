"""A selector and a writer that live outside vst_jax, as a researcher's own would. See docs/extending.md."""
