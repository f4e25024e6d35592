from vst_jax.cli.main import main

main()
