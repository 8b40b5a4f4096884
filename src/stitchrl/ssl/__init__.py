"""Self-supervised losses on an agent's encoder: an add-on to any agent."""
