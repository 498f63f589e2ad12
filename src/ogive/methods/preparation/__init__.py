"""The one route to a fit: `build_problem` takes a `FitRequest` and a `Source` to a `Problem`, for `solve`."""
