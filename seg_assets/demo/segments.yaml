# The seg-assets demo. Edit it freely: `seg-assets demo` keeps this file as it is.

parameters:
  start: $first_document        # try: seg-assets plan BKPF --param start=$first_sale

connections:
  erp:
    url: sqlite:///erp.db

tables:
  # A full load, one segment a quarter. Change a row in erp.db, and only its quarter is read again.
  BKPF:
    description: Accounting document headers.
    source: {connection: erp, table: BKPF, date_format: YYYYMMDD, null_values: ["00000000"]}
    segmentation: {type: range, column: CPUDT, lower: {parameter: start}, upper: now}

  # One segment a day. A run looks at the last three days, and at any day that is missing.
  sales:
    description: Till receipts.
    source: {connection: erp, table: sales}
    segmentation: {type: workflow_dates, column: sold_at, start: $first_sale}
    perimeter: {days: {min: 2, max: 0}}
    schedule: "0 * * * *"
    expect_every: 1d

  # One segment a file. While `seg-assets ui` runs, copy a file from samples/ into inbox/.
  returns:
    description: Returned goods, a file a day.
    source: {path: inbox/}
    segmentation: {type: files, values: ["*.csv"]}
