"""Pictures of what a model gets. `sheet` draws a batch, and `fonts` finds letters for its class names."""
