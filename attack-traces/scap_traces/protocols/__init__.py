"""Application messages and dialogues, one module per protocol."""
