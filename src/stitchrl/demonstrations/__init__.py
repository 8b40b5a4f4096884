"""Studies that are small enough to solve exactly: tabular Q-learning, and a bandit."""
