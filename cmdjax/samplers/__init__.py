"""Finding the posterior and drawing from it."""
