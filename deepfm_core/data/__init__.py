"""Files to tables, tables to a schema, and rows to the indices that the network reads."""
