"""Fits and sweeps in words and small tables, composed once for the terminal, notebooks and the report."""
