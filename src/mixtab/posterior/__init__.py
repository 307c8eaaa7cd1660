"""From draws to results."""
