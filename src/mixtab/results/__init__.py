"""Read-only results. `Fit` and `Sweep` extend them with everything that draws, prints or writes."""
