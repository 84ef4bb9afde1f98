"""What the plugin paints itself: marks on napari's canvas, and the further planes."""
