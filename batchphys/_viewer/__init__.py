"""Drawing worlds and recordings in a browser, with viser."""
