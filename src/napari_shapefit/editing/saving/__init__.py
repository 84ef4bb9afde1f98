"""Saved work: its file, its earlier versions, and the drafts that autosave keeps."""
