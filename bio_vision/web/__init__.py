"""The web page and its server. The web node connects them to a graph."""
