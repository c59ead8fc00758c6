"""Where a snapshot comes from: hosts, a copied tree, a file or pasted output."""
