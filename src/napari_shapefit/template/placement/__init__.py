"""Finding where a template lies in an image, before it is deformed."""
