"""A way in for BASE-9's users: its settings and photometry in, its layouts out."""
