"""One router a module. ``app.py`` lists them."""
