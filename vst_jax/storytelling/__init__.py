"""The public `Storyteller`, and what it adds to the papers: albums, steering, and choosing among drafts."""
