"""The service: pages and an API over a study's output or a saved model."""
