"""The document that holds the work on an image, and its file. No napari, no Qt."""
