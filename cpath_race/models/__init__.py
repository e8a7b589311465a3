"""Encoders turn tiles into features; aggregators turn a bag of features into class logits."""
