"""Models of the data, fitted in a phase of their own before the agent that uses them."""
