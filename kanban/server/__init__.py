"""The dashboard's server: parse, call one operation, serialise."""
