"""One compiled decoding loop for every writer."""
