"""Many clusters in one call: on every core, on accelerators, or on many machines."""
