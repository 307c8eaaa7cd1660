"""Fits a Dask DataFrame: the search runs on a sample, and a few passes over all rows refine what it found."""
