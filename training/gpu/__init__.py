"""Training with torch on a GPU, while other processes make the examples."""
