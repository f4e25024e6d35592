"""Decodes a user's photos, and puts a folder of them in order."""
