"""The docked widgets. They hold no work of their own."""
