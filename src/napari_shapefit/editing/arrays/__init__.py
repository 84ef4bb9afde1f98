"""Arrays of labels that are cheap to copy, and their frames."""
