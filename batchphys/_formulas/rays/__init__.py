"""Where a ray first meets planes, terrain, obstacles and bodies. A lane is a ray, and all is float64."""
