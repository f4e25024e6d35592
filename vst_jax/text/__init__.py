"""Handles text: one word tokeniser, lemmas, VIST's Treebank tokens, prose, and the words that no story may use."""
