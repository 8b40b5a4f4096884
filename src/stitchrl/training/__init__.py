"""The engine: noise, sampling, the update, graph capture, loops and checkpoints."""
