"""A fit's results to send on: one HTML page, or a workbook. Neither holds a row of the table or a path."""
