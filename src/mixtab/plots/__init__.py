"""Figures. Each is a matplotlib `Figure` that pyplot does not track, so none needs closing.

A notebook displays one that ends a cell. In a script, `figure.show()` opens a window and `figure.savefig(path)`
writes a file.
"""
