"""Images that are slides with one tile: photos, radiographs, fundus photos and arrays.

The modalities differ only in how a file becomes that tile. ``modalities.py`` has their table.
"""
