"""The host's side of concept selection: the lexicon, the tagger, the graph and the clique search."""
