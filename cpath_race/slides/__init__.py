"""Pixels: open slides, find tissue, and stream tiles from reader processes.

A *cell* is a rectangle that a file stores and a decoder returns. A *tile* is what an encoder sees.
Reader processes import this package, so it imports nothing until asked.
"""
