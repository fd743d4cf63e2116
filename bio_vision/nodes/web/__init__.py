"""The nodes that serve the web page, through the documented topics and services."""
