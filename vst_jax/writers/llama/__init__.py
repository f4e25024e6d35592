"""A decoder-only model of the Llama family, such as SmolLM2, as a story writer. Neither paper has one."""
