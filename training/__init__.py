"""Trains the image term's network on generated scenes. It is no part of the installed package."""
