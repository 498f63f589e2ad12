"""The one route to a fit: `pose` takes a `Spec` and a `Source` to a `Problem`, for `solve`."""
