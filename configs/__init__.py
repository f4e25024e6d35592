"""Recipes. Each file's `get_config` returns a `Recipe`."""
