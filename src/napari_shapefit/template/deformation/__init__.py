"""A template's shape, the lattice that deforms it, and the descent that moves the lattice."""
