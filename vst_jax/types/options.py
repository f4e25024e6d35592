"""What a user asks of a story."""

MAX_INCLUDED = 3  # Words or phrases that one passage can be required to have.
