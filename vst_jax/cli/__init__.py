"""The `vst` command. Each verb has one file, which defines its absl flags and makes one call to the library.

A verb imports JAX only once its flags are parsed, and joins its cluster before anything touches a device.
"""
