"""Drive the kernels: choose them, feed them, and call Python between them."""
