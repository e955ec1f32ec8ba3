"""G(mass, cluster): from a star's initial mass to its apparent magnitudes, in JAX."""
