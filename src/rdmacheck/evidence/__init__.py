"""What nodes saw, and how it is stored: the saved run of a validation, and the snapshot of an audit."""
