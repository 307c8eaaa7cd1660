"""From a density to draws: the search for modes, then NUTS, ADVI or EM."""
