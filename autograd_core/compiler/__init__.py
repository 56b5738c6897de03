"""From a captured graph to native code: simplify, lower, plan, emit, run."""
