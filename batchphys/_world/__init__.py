"""`World`, the public front. Each file holds one part of its interface; all validate and delegate."""
