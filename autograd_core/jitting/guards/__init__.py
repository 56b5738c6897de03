"""What a function reads besides its arguments, and the checks that it has not changed."""
