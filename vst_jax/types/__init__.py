"""The typed records that travel between the parts of the package."""
