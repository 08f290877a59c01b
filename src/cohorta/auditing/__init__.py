"""How faithful, useful and disclosive a synthetic table is."""
