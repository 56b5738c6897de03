"""Second derivatives of the error, and the quadratic approximation that they give."""
