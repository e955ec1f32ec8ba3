"""``python -m cmdjax``."""

from cmdjax.cli import main

raise SystemExit(main())
