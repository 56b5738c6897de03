"""The forms between the passes: buffers and views, tasks on them, and plans."""
