"""Implicit template deformation (Prevost et al. 2013)."""
