"""The other libraries' sides of the benchmarks. Nothing here imports JAX."""
