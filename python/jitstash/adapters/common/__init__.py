"""Holds what several adapters share."""
