"""Finding every object that is like a few examples."""
