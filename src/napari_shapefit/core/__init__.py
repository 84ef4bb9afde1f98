"""Boxes, grids, seeds, fits and the other parts that everything else is built from."""
