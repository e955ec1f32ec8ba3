"""Readers of the files in which models are published: one module for each family."""
