"""From a captured graph to native code."""
