"""What a latent class paper reports beyond the fit: tests, regressions, groups, stability and methods."""
