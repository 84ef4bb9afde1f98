"""From an image and seeds to evidence for each label, shared by both methods."""
