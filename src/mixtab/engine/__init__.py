"""Evaluates a model on a table, fast: its log-density and gradient, and each row's memberships."""
