"""Save a CSV file as a workbook, with numbers and dates as such."""

import sys

import openpyxl
from pyarrow import csv

source, target = sys.argv[1:]
table, book = csv.read_csv(source), openpyxl.Workbook(write_only=True)
sheet = book.create_sheet()
sheet.append(table.column_names)
for row in zip(*table.to_pydict().values(), strict=True):
    sheet.append(row)
book.save(target)
