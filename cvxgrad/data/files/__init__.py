"""Tables in files, as people save them: bytes to records, records to a layout, then to numbers."""
