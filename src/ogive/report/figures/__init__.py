"""matplotlib figures. `ogive.plots` is their public index."""
