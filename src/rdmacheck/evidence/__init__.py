"""What nodes saw during a validation, and how it is stored."""
