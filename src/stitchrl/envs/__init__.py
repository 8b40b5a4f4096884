"""Gymnasium environments as the datasets knew them."""
