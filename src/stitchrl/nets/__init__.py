"""Stacked networks. Every tensor has a leading member axis, and members never mix."""
