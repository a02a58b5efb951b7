# A seg-assets project. Relative paths start at this file's folder.

lake: lake                      # each table becomes a Delta table at lake/<name>
timezone: UTC                   # for date windows and schedules, such as Europe/Paris

# parameters:                   # set for one run with --param start=2024-01-01
#   start: 2020-01-01

connections:
  source:
    # Any SQLAlchemy URL: postgresql://user:password@host/database, mysql://..., sqlite:///file.db
    url: ${SOURCE_URL}          # from the environment, so this file holds no password
    max_parallel: 4             # reads at once on this connection

tables:
  orders:                       # the name in the lake and in Dagster
    source:
      connection: source
      table: orders             # or schema.table; or `query: select ...` in its place
      # columns: [id, country, created_at]
      # where: country <> 'XX'

    # With no `segmentation`, the table is split by itself. Or choose one of these.
    #
    # Ranges of a date or a number:
    # segmentation: {type: range, column: created_at, lower: {parameter: start}, upper: now}
    #
    # One segment a day:
    # segmentation: {type: workflow_dates, column: created_at, start: 2026-01-01}
    #
    # One segment a value, and one for all other rows:
    # segmentation: {type: predefined_set, column: country, values: [FR, DE], rest: load}

    # schedule: "0 2 * * *"     # while `seg-assets ui` or your own Dagster is running
    # max_shrink: 10%           # refuse a merge that loses more rows than this
