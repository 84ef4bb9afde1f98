"""What napari calls through the manifest: readers, writers and samples."""
