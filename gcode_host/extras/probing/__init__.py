"""What the extras that measure the bed have in common."""
