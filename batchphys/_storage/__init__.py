"""What a world holds: the bodies' arrays, their handles, and the clock."""
