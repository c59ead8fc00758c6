"""What a site expects of its hosts."""
