"""The mixture, stated once and apart from any table. The PyMC model, the engine and simulation derive from it."""
