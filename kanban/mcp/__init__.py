"""Tools for agents, over the Model Context Protocol. Only these modules import its SDK."""
