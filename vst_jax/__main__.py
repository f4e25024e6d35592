"""`python -m vst_jax` is the same program as `vst`."""

from vst_jax.cli.main import main

main()
