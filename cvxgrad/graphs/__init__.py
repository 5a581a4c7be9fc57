"""What the families of graphs share."""
