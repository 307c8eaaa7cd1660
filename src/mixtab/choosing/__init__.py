"""Choices made for the user: a family for each column, and the number of clusters."""
