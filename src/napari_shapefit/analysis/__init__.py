"""What follows from a result: measurements, scores, meshes, uncertainty and the next frame."""
