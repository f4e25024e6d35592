"""What the writers on a pretrained language model share: their settings, prompt, tokens, adapter and rules."""
