"""Features to and from other tools. ``docs/importing.md`` gives the layouts."""
