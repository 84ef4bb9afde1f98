"""Masks as outlines, for Fiji and QuPath."""
