"""The parts of a maximum-likelihood fit, which `methods.maximum_likelihood` puts together."""
