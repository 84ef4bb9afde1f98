"""Changes that wait their turn and run on a thread as fits do, but fit no model."""
