"""Which branches a run takes, and feeds that take the others."""
