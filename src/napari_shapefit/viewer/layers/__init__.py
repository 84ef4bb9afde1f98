"""Between napari's layers and the document: what they show of it, and what they tell it."""
