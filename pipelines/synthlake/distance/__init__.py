"""Rows as points, and the search for their nearest neighbours."""
