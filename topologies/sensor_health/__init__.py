"""Detection of silent and faulty sensors, called by the ingest stage."""
