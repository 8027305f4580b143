"""A job on a live printer: its state, its checkpoint, and every way of leaving its path and coming back."""
