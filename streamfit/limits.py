"""The stated limits. Input past one of them is refused."""

MAX_FEATURES = 1000
MAX_DEGREE = 20
MAX_GROUPS = 10_000_000

# A weight times the square of a value, summed over any number of rows, has to stay a finite double.
MAX_MAGNITUDE = 1e120
MAX_WEIGHT = 1e50

# A Unix time in seconds stays below this until the year 5138, so a larger number has another unit.
MAX_UNITLESS_TIME = 1e11

# A nonlinear model
MAX_FORMULA_LENGTH = 10_000
MAX_FORMULA_DEPTH = 100
MAX_PARAMETERS = 200

# Live feeds. A longer line, or a reading of a further series, is counted as bad; the stream goes on.
MAX_LIVE_LINE = 65_536
MAX_CONNECTIONS = 4096
MAX_SERIES = 100_000
MAX_SERIES_NAME = 1024
# One more client of the dashboard closes the oldest connection.
MAX_HTTP_CONNECTIONS = 256
MAX_EVENTS = 1000  # between two reports; older ones are only counted

# One row of delimited text. A quote that never closes is noticed after this much.
MAX_ROW_BYTES = 4 << 20

# How far into a file the first reading is looked for, and a JSON field that the first lines lack.
MAX_PREAMBLE_BYTES = MAX_ROW_BYTES + 2**17
MAX_PREAMBLE_LINES = 70_000
MAX_FIELD_SEARCH = 2**28
# A workbook or JSON array is read whole.
MAX_DOCUMENT_BYTES = 2**30
