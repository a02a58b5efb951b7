"""One package for each kind of table, behind the protocol `pipeline.contracts.Loader`."""
