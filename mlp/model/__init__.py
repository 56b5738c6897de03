"""Networks, their likelihoods and their error, as pure functions."""
