"""The records in Kafka topics.

Times are seconds since the epoch, with microsecond precision. Records that external systems read
keep those systems' camelCase names. A new field needs a default, so that older records decode.
"""
