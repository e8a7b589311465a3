"""Render results as one offline page."""
