"""What people enter on the service's pages, kept in SQLite in a study's output."""
