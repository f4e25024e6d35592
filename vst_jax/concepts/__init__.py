"""The host side of concept selection: words, tagger, graph and cliques."""
