"""What the collection's action plugins do on the controller."""
