"""Augmentation of observations: an add-on to any agent."""
