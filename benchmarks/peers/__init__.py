"""The other sides of the benchmarks. Nothing here imports JAX."""
