"""Reads files and folders on a disk or in a bucket, writes them whole, and decides what may be replaced."""
