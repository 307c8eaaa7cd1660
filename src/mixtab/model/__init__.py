"""The mixture as a PyMC model, and as a compiled density. Both derive from the families."""
