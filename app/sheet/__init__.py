"""The sheet: rooms and sensors as a CSV or XLSX table, for import and export."""
