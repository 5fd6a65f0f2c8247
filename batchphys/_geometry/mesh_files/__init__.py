"""Read the polygons of mesh files, with one module for each format."""
