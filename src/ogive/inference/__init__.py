"""Whether the maximum-likelihood estimate exists, and how sure its coefficients are."""
