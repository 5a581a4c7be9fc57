"""What the structured models need beside the general splitting method."""
