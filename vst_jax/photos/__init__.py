"""A user's photos: decoding them, and putting a folder of them in order."""
