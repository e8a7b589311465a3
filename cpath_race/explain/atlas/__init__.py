"""Atlases: images registered to their own mean, so that a place means the same anatomy in every patient."""
