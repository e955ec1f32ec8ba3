"""Catalogues of stars: from a file or a table to arrays."""

from cmdjax.catalog.catalog import Catalog, Limits, Parallaxes
from cmdjax.catalog.read import read_catalog

__all__ = ["Catalog", "Limits", "Parallaxes", "read_catalog"]
