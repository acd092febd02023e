"""Readers, one format a module, each returning the columns of tables.py."""
