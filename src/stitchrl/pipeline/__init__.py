"""The jobs that carry out a plan, and the store that they fill."""
